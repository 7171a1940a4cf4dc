#include "matching/matcher.h"

#include <sstream>
#include <stdexcept>

#include "grammar/symbols.h"

namespace core {
namespace {

constexpr unsigned kMaxSlowMasks = 3;
// A row that took less work was slow only because the thread had to wait.
constexpr std::uint64_t kLeastSlowWork = 100'000;

}  // namespace

// Takes a matcher back to where it stood, unless it is told to stay.
class Matcher::Detour {
 public:
  explicit Detour(Matcher& matcher) : matcher_(matcher), depth_(matcher.depth()) {}
  ~Detour() { matcher_.rollback(matcher_.depth() - depth_); }  // NOLINT(bugprone-exception-escape)
  Detour(const Detour&) = delete;
  Detour& operator=(const Detour&) = delete;

  void stay() { depth_ = matcher_.depth(); }

 private:
  Matcher& matcher_;
  std::size_t depth_;
};

Matcher::Matcher(Core& core, std::shared_ptr<const Grammar> grammar,
                 std::shared_ptr<const TokenFilter> filter)
    : core_(&core), grammar_(std::move(grammar)), filter_(std::move(filter)), track_(core.new_track({})) {
  const std::size_t words = core.vocabulary.words();
  if (filter_->text.size() != words ||
      std::ranges::any_of(filter_->stops, [&](Token stop) { return stop >= 32 * words; })) {
    throw std::invalid_argument("the token filter is for another vocabulary");
  }
}

Matcher Matcher::copy() const {
  Matcher twin = *this;
  twin.track_ = core_->new_track(*track_);
  return twin;
}

std::vector<Token> Matcher::tokens_from(std::size_t start) const {
  const Numbers tokens = Numbers(track_->tokens).subspan(std::min(start, track_->tokens.size()));
  return {tokens.begin(), tokens.end()};
}

// Starts the work for a token, and gives the state before any stop token.
Node* Matcher::state() {
  Track& track = *track_;
  while (true) {
    core_->start_token();
    if (track.waypoints.empty())
      track.waypoints.push_back({.depth = 0, .state = root_of(core_->cache().store, grammar_)});
    const auto [depth, state] = track.waypoints.back();
    if (depth == track.tokens.size()) return state;
    Node* next = core_->cache().states.follow(state, core_->vocabulary, track.tokens[depth]);
    track.waypoints.push_back({.depth = depth + 1, .state = next});
  }
}

bool Matcher::accept_one(std::int64_t id) {
  if (id < 0 || static_cast<std::uint64_t>(id) >= 32 * filter_->text.size()) return false;
  const auto token = static_cast<Token>(id);
  Node* before = state();
  Cache& cache = core_->cache();
  if (has_ended() || !has_bit(filter_->text, token)) {
    const bool stops = cache.rows.may_stop(has_ended() ? cache.store.nothing : before, token, *filter_);
    stops_taken_ += stops ? 1 : 0;
    return stops;
  }
  Node* next = cache.states.follow(before, core_->vocabulary, token);
  if (next == cache.store.nothing) return false;
  track_->tokens.push_back(token);
  track_->waypoints.push_back({.depth = track_->tokens.size(), .state = next});
  return true;
}

std::size_t Matcher::accept(Ids tokens) {
  Detour detour(*this);
  std::size_t count = 0;
  while (count < tokens.size() && accept_one(tokens[count])) ++count;
  detour.stay();
  return count;
}

void Matcher::rollback(std::size_t count) {
  if (count > depth()) throw std::invalid_argument("cannot take back more tokens than were accepted");
  const std::size_t stops = std::min(count, stops_taken_);
  stops_taken_ -= stops;
  Track& track = *track_;
  track.tokens.resize(track.tokens.size() - (count - stops));
  while (!track.waypoints.empty() && track.waypoints.back().depth > track.tokens.size())
    track.waypoints.pop_back();
}

std::size_t Matcher::count_allowed(Ids tokens) {
  const std::size_t count = accept(tokens);
  rollback(count);
  return count;
}

Row& Matcher::row() {
  Node* at = state();
  Cache& cache = core_->cache();
  if (has_ended()) at = cache.store.nothing;
  if (Row* known = cache.rows.known(at, *filter_)) return *known;
  const auto began = Clock::now();
  Row& row = cache.rows.of(at, *filter_, core_->rows_built);
  note_time(began);
  return row;
}

void Matcher::note_time(Clock::time_point began) {
  if (core_->work.spent_on_token() <= kLeastSlowWork) return;
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  if (seconds <= core_->mask_seconds || ++slow_masks_ < kMaxSlowMasks) return;
  std::ostringstream problem;
  problem << "masks keep taking longer than the limit mask_seconds=" << core_->mask_seconds;
  throw SlowMasksError(problem.str());
}

std::vector<std::uint32_t> Matcher::row_within(std::int64_t left) {
  if (has_ended()) return {};
  Node* at = state();
  Cache& cache = core_->cache();
  if (cache.budgets.is_known_to_fit(at, left)) return {};
  const auto began = Clock::now();
  const Row& whole = cache.rows.of(at, *filter_, core_->rows_built);
  const bool may_ban = cache.budgets.may_ban(at, left, grammar_);
  note_time(began);
  if (!may_ban) return {};
  std::vector<std::uint32_t> bits(core_->vocabulary.words());
  if (left <= 0) return bits;
  Row text = whole;
  text.stops = {};
  write_row(text, *filter_, bits);
  if (!cache.budgets.ban(at, left, bits)) return {};
  for (const Token stop : whole.stops) set_bit(bits, stop);
  if (std::ranges::all_of(bits, [](std::uint32_t word) { return word == 0; })) {
    if (const std::optional<Token> token = planned_token(left)) set_bit(bits, *token);
  }
  return bits;
}

// A token is allowed because an ending fits after it. But endings are only short, not the shortest, so the
// states along that ending may all find longer ones. Then the ending that did fit is written out.
std::optional<Token> Matcher::planned_token(std::int64_t left) {
  Matcher earlier = copy();
  for (; earlier.tokens_to_end() > left; ++left) {
    if (earlier.depth() == 0) return std::nullopt;
    earlier.rollback(1);
  }
  Node* at = earlier.state();
  const std::vector<Token> plan = core_->cache().budgets.needs.plan(at, filter_->text);
  const std::vector<Token> written = tokens_from(earlier.depth());
  const auto [stray, next] = std::ranges::mismatch(written, plan);
  if (stray != written.end() || next == plan.end()) return std::nullopt;
  if (count_allowed(std::array{std::int64_t{*next}}) == 0) return std::nullopt;
  return *next;
}

std::uint32_t Matcher::tokens_to_end() {
  Node* at = state();
  return core_->cache().budgets.needs.of(at);
}

}  // namespace core
