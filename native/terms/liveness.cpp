#include "terms/liveness.h"

#include <queue>
#include <tuple>
#include <unordered_map>

#include "terms/widening.h"

namespace core {
namespace {

// Looks for a way from an intersection to the end of a text, nearest first.
class Search {
 public:
  explicit Search(Store& store) : store_(store) {}

  std::uint32_t find_a_text(Node* start) {
    came_from_[start] = nullptr;
    queue(start);
    while (!frontier_.empty()) {
      Node* term = std::get<Node*>(frontier_.top());
      frontier_.pop();
      if (std::uint32_t length = length_after_one_byte(term); length != kEndless) {
        for (; term != nullptr; term = came_from_[term])
          term->term->found_length = length = capped(length + 1);
        return length;
      }
    }
    for (const auto& [term, _] : came_from_) term->term->found_length = kEndless;
    return kEndless;
  }

 private:
  void queue(Node* term) { frontier_.emplace(-std::int64_t{term->shortest}, ++queued_, term); }

  // kEndless unless one byte leads to a term that is known to be alive. Queues those that are not known.
  std::uint32_t length_after_one_byte(Node* term) {
    std::uint32_t length = kEndless;
    (term->term->cuts & term->term->first).any_of([&](Byte byte) {
      store_.work.spend(20);
      Node* rest = derive(store_, term, byte);
      if (rest->kind != Kind::Both || rest->is_nullable() || rest->term->found_length != 0) {
        length = length_of_a_text(store_, rest);
        return length != kEndless;
      }
      if (is_dead_at_any_count(rest) || !came_from_.try_emplace(rest, term).second) return false;
      queue(rest);
      if (rest->shortest >= term->shortest) return false;
      queue(term);  // Its other bytes can wait: a long least length is then one straight path.
      return true;
    });
    return length;
  }

  // This spares the search from trying every length that a large count has room for.
  bool is_dead_at_any_count(Node* term) {
    return term->term->has_far_count && !is_alive(store_, uncounted(store_, term));
  }

  Store& store_;
  std::priority_queue<std::tuple<std::int64_t, std::uint64_t, Node*>> frontier_;
  std::unordered_map<Node*, Node*> came_from_;
  std::uint64_t queued_ = 0;
};

std::uint32_t find_out(Store& store, Node* term) {
  const Work::Level level(store.work);
  if (term->kind == Kind::Both) return Search(store).find_a_text(term);
  if (term->kind == Kind::Seq) {
    std::uint64_t total = 0;
    for (; term->kind == Kind::Seq && !term->term->is_plain; term = term->parts[1]) {
      store.work.spend(2);
      if (!is_alive(store, term->parts[0])) return kEndless;
      total += length_of_a_text(store, term->parts[0]);
    }
    return is_alive(store, term) ? capped(total + length_of_a_text(store, term)) : kEndless;
  }
  store.work.spend(term->parts.size());
  const auto part = std::ranges::find_if(term->parts, [&](Node* each) { return is_alive(store, each); });
  if (part == term->parts.end()) return kEndless;
  const std::uint64_t rounds = term->kind == Kind::Repeat ? term->low() : 1;
  return capped(rounds * length_of_a_text(store, *part));
}

}  // namespace

std::uint32_t length_of_a_text(Store& store, Node* term) {
  if (term->term->is_plain || term->is_nullable()) return term->shortest;
  if (term->term->found_length == 0) term->term->found_length = find_out(store, term);
  return term->term->found_length;
}

}  // namespace core
