#include "matching/core.h"

#include <unordered_map>

#include "terms/terms.h"

namespace core {
namespace {

// Room for the rows of one step to share their scans, however small the bound is.
constexpr std::size_t kStepBytes = std::size_t{4} << 20;
constexpr std::size_t kRecentWaypoints = 8;

// Keeps the last few waypoints, and ever fewer further back. So a long output keeps few states, and taking
// back `n` tokens follows at most about `n` again.
void thin_out(Track& track) {
  if (track.waypoints.empty()) return;
  const Track::Waypoint* last = &track.waypoints.back();
  std::erase_if(track.waypoints, [&](const Track::Waypoint& waypoint) {
    const std::size_t distance = track.tokens.size() - waypoint.depth;
    const std::size_t roundness = waypoint.depth & (~waypoint.depth + 1);
    return &waypoint != last && distance > kRecentWaypoints && distance > 2 * roundness;
  });
}

// Maps each of `roots`, and all their parts, to an equal node in another store.
std::unordered_map<Node*, Node*> copy_nodes(const std::vector<Node*>& roots, Store& from, Store& to) {
  std::unordered_map<Node*, Node*> copies;
  std::vector<Node*> nodes;
  const auto reach = [&](Node* node) {
    if (copies.try_emplace(node).second) nodes.push_back(node);
  };
  std::ranges::for_each(roots, reach);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (std::size_t at = 0; at < nodes.size(); ++at) std::ranges::for_each(nodes[at]->parts, reach);

  // In their first order, parts come before their holders, and sorted parts stay sorted.
  sort_as_set(nodes);
  std::vector<Node*> parts;
  for (Node* node : nodes) {
    parts.clear();
    for (Node* part : node->parts) parts.push_back(copies[part]);
    if (node->kind == Kind::Source) {
      copies[node] = to.source_node(from.source(node).grammar);
    } else if (node->term != nullptr) {
      copies[node] = term_of(to, node->kind, node->numbers, parts);
    } else {
      copies[node] = to.intern_symbol(node->kind, node->numbers, parts, node->shortest);
    }
  }
  return copies;
}

}  // namespace

Core::Core(Vocabulary tokens, std::size_t max_bytes, std::uint64_t max_work, double slow_seconds)
    : vocabulary(std::move(tokens)),
      mask_seconds(slow_seconds),
      work(max_work),
      max_bytes_(max_bytes),
      cache_(std::make_unique<Cache>(work, vocabulary)),
      kept_bytes_(cache_->store.arena.bytes()) {}

std::shared_ptr<Track> Core::new_track(const Track& like) {
  if (tracks_.size() > 2 * tracks_after_sweep_) {
    std::erase_if(tracks_, [](const std::weak_ptr<Track>& track) { return track.expired(); });
    tracks_after_sweep_ = tracks_.size();
  }
  auto track = std::make_shared<Track>(like);
  tracks_.push_back(track);
  return track;
}

void Core::start_token() {
  if (cached_bytes() > std::max(max_bytes_, kStepBytes)) renew();
  work.start_token();
}

void Core::trim() {
  if (cached_bytes() > max_bytes_) renew();
}

void Core::renew() {
  work.start_unlimited();
  std::vector<std::shared_ptr<Track>> tracks;
  std::vector<Node*> roots;
  for (const std::weak_ptr<Track>& weak : tracks_) {
    if (std::shared_ptr<Track> track = weak.lock()) {
      thin_out(*track);
      for (const Track::Waypoint& waypoint : track->waypoints) roots.push_back(waypoint.state);
      tracks.push_back(std::move(track));
    }
  }
  auto next = std::make_unique<Cache>(work, vocabulary);
  const auto copies = copy_nodes(roots, cache_->store, next->store);
  for (const std::shared_ptr<Track>& track : tracks) {
    for (Track::Waypoint& waypoint : track->waypoints) waypoint.state = copies.at(waypoint.state);
  }
  work.spend(cached_bytes() / 64);  // Freeing takes time too.
  cache_ = std::move(next);
  kept_bytes_ = cache_->store.arena.bytes();
  ++generation_;
}

}  // namespace core
