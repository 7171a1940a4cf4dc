#include "rows.h"

#include "symbols.h"

namespace core {
namespace {

// A step of a walk costs about as much as this many branches of a sweep.
constexpr std::size_t kBranchesPerStep = 16;
// The sieve costs this many times less when it needs no sweep.
constexpr std::size_t kGainOfKnownFront = 16;

std::size_t steps_in_a_sweep(const Vocabulary& vocabulary) {
  return vocabulary.branches_below(kRoot) / kBranchesPerStep;
}

}  // namespace

Row& Rows::of(Node* state, const TokenFilter& filter, std::uint64_t& built) {
  if (Row* row = known(state, filter)) return *row;
  Node* same = states_.representative(state);
  Row* row = known(same, filter);
  if (row == nullptr) {
    row = by_state_.add(pair_key(same->serial, filter.serial), &build(same, filter));
    ++built;
  }
  return same == state ? *row : *by_state_.add(pair_key(state->serial, filter.serial), row);
}

bool Rows::may_stop(Node* state, Token stop, const TokenFilter& filter) {
  const auto holds = [&](const std::vector<Token>& stops) {
    return std::ranges::find(stops, stop) != stops.end();
  };
  if (state == store_.nothing) return holds(filter.stops);
  if (state->is_nullable()) return holds(filter.final_stops);
  return holds(filter.named_stops) && states_.follow(state, vocabulary_, stop)->is_nullable();
}

Row& Rows::build(Node* state, const TokenFilter& filter) {
  std::vector<Token> stops;
  std::ranges::copy_if(filter.stops, std::back_inserter(stops),
                       [&](Token stop) { return may_stop(state, stop, filter); });
  const Gathered& found = gather(state);
  std::uint64_t hash = mixed(filter.serial, stops.size());
  for (const TokenSet* set : found.sets) hash = mixed(hash, reinterpret_cast<std::uintptr_t>(set));
  for (const Token token : found.tokens) hash = mixed(hash, token);
  Row* same = by_content_.find(hash, [&](const Row& row) {
    using std::ranges::equal;
    return row.filter == filter.serial && equal(row.sets, found.sets) && equal(row.tokens, found.tokens) &&
           equal(row.stops, stops);
  });
  if (same != nullptr) return *same;
  Arena& arena = store_.arena;
  return *by_content_.add(hash, arena.make(Row{.sets = arena.copy(found.sets),
                                               .tokens = arena.copy(found.tokens),
                                               .stops = arena.copy(stops),
                                               .filter = filter.serial,
                                               .number = row_count_++}));
}

const Gathered& Rows::gather(Node* state) {
  if (state == state_ && is_gathered_) return gathered_;
  is_gathered_ = false;
  gathered_.sets.clear();
  gathered_.tokens.clear();
  gathered_.leads.clear();
  state_ = state;
  steps_walked_ = 0;
  steps_allowed_ = steps_in_a_sweep(vocabulary_) / kGainOfKnownFront;
  sifted_.reset();
  gather_whole_tokens(state);
  gather_below(kRoot, state);
  is_gathered_ = true;
  return gathered_;
}

void Rows::gather_whole_tokens(Node* state) {
  Arena& arena = store_.arena;
  for (const auto& [symbol, rest] : states_.expand(state).token_threads) {
    const Numbers listed = symbol->numbers.subspan(1);
    std::vector<Token> tokens(listed.begin(), std::ranges::lower_bound(listed, 32 * vocabulary_.words()));
    store_.work.spend(8 + tokens.size());
    gathered_.leads.push_back({.characters = 0, .state = rest});
    if (!is_negated(symbol)) {
      gathered_.tokens.insert(gathered_.tokens.end(), tokens.begin(), tokens.end());
      continue;
    }
    if (every_token_.empty()) every_token_ = arena.copy(std::vector(vocabulary_.words(), UINT32_MAX));
    gathered_.sets.push_back(arena.make(TokenSet{.bits = every_token_, .removed = arena.copy(tokens)}));
  }
}

void Rows::gather_below(Branch top, Node* state) {
  const Work::Level level(store_.work);
  for (const auto& [term, rest] : states_.expand(state).threads) {
    const Scan& scan = scans_.of(term, top);
    store_.work.spend(8 + (2 * scan.few.size()) + gathered_.sets.size());
    gathered_.tokens.insert(gathered_.tokens.end(), scan.few.begin(), scan.few.end());
    if (scan.many != nullptr && std::ranges::find(gathered_.sets, scan.many) == gathered_.sets.end())
      gathered_.sets.push_back(scan.many);
    if (scan.many != nullptr || !scan.few.empty())
      gathered_.leads.push_back({.characters = term->shortest + scan.growth, .state = rest});
    for (const Branch end : scan.wide_ends) {
      if (is_open(end)) gather_below(end, rest);
    }
    if (!scan.exits.empty()) follow_exits(scan, rest);
  }
}

void Rows::follow_exits(const Scan& scan, Node* rest) {
  (scan.exit_bytes & states_.expand(rest).first).for_each([&](Byte byte) {
    Node* next = nullptr;
    for (const Exit& exit : std::ranges::equal_range(scan.exits, byte, {}, &Exit::byte)) {
      if (!is_open(exit.branch) || std::ranges::binary_search(scan.closed, exit.branch)) continue;
      if (next == nullptr) next = states_.step(rest, byte);
      walk(exit.branch, next);
    }
  });
}

// `state` is the one after the bytes of `branch`.
void Rows::walk(Branch branch, Node* state) {
  if (state == store_.nothing) return;
  const Work::Level level(store_.work);
  store_.work.spend(6);
  for (const Token token : vocabulary_.tokens_at(branch)) {
    gathered_.tokens.push_back(token);
    gathered_.leads.push_back({.characters = 0, .state = state});
  }
  if (vocabulary_.branches_below(branch) == 0) return;
  const bool is_new = state->expansion == nullptr;
  const Expansion& expansion = states_.expand(state);
  count_steps(1 + (is_new ? 2 * expansion.threads.size() : 0));
  vocabulary_.for_each_child(branch, expansion.first, [&](Byte byte, Branch child) {
    if (is_open(child)) walk(child, states_.step(state, byte));
  });
}

// Turns to the sieve once the walks have cost about as much as it will.
void Rows::count_steps(std::size_t steps) {
  steps_walked_ += steps;
  if (sifted_ || steps_walked_ <= steps_allowed_) return;
  steps_allowed_ = steps_in_a_sweep(vocabulary_);
  if (steps_walked_ <= steps_allowed_ && !sieve_.knows_front_of(state_)) return;
  sifted_ = sieve_.sift(state_);
  if (sifted_->allowed == nullptr) return;
  gathered_.sets.push_back(sifted_->allowed);
  for (Node* stack : stacks_of(state_))
    gathered_.leads.push_back({.characters = sifted_->growth, .state = stack});
}

bool write_row(const Row& row, const TokenFilter& filter, Bits bits) {
  std::ranges::fill(bits, 0);
  std::vector<Token> absent;
  for (const TokenSet* set : row.sets) {
    // What one set lacks may be in another.
    absent.clear();
    std::ranges::copy_if(set->removed, std::back_inserter(absent),
                         [&](Token token) { return !has_bit(bits, token); });
    for (std::size_t word = 0; word < bits.size(); ++word) bits[word] |= set->bits[word] & filter.text[word];
    for (const Token token : absent) clear_bit(bits, token);
  }
  bool allows_any = !row.stops.empty();
  for (const Token token : row.tokens) {
    if (has_bit(filter.text, token)) {
      set_bit(bits, token);
      allows_any = true;
    }
  }
  for (const Token stop : row.stops) set_bit(bits, stop);
  return allows_any || std::ranges::any_of(bits, [](std::uint32_t word) { return word != 0; });
}

}  // namespace core
