#include "masks/rows.h"

#include "grammar/symbols.h"
#include "terms/liveness.h"

namespace core {
namespace {

// A step of a walk costs about as much as this many branches of a sweep.
constexpr std::size_t kBranchesPerStep = 16;
// The sieve costs this many times less when it needs no sweep.
constexpr std::size_t kGainOfKnownFront = 16;
// With more threads, a look-up of the next state is quicker than trying each.
constexpr std::size_t kFewThreads = 4;

std::size_t steps_in_a_sweep(const Vocabulary& vocabulary) {
  return vocabulary.branches_below(kRoot) / kBranchesPerStep;
}

}  // namespace

Row& Rows::of(Node* state, const TokenFilter& filter, std::uint64_t& built) {
  if (Row* row = known(state, filter)) return *row;
  Node* same = states_.representative(state);
  Row* row = known(same, filter);
  if (row == nullptr) {
    row = &remember(same, build(same, filter));
    ++built;
  }
  return same == state ? *row : remember(state, *row);
}

Row& Rows::remember(Node* state, Row& row) {
  if (state->first_row == nullptr) return *(state->first_row = &row);
  return *by_state_.add(pair_key(state->serial, row.filter), &row);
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
  gathered_.has_many_states = sifted_.has_value();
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
  const Expansion& expansion = states_.expand(state);
  walk_key_threads(top, expansion);
  for (const auto& [term, rest] : expansion.threads) {
    if (term->kind == Kind::Text) {
      walk_text(top, term->numbers, rest);
      continue;
    }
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
    const auto first = std::ranges::lower_bound(scan.exits, byte, {}, &Exit::byte);
    for (const Exit& exit : std::span(first, scan.exits.end())) {
      if (exit.byte != byte) break;
      if (!is_open(exit.branch) || std::ranges::binary_search(scan.closed, exit.branch)) continue;
      if (next == nullptr) next = states_.step(rest, byte);
      walk(exit.branch, next);
    }
  });
}

// Takes the tokens at `branch`, which lead to some `characters` and then to `rest`.
void Rows::take(Branch branch, std::uint32_t characters, Node* rest) {
  store_.work.spend(6);
  const Numbers tokens = vocabulary_.tokens_at(branch);
  if (tokens.empty()) return;
  for (const Token token : tokens) gathered_.tokens.push_back(token);
  std::vector<Lead>& leads = gathered_.leads;
  if (leads.empty() || leads.back().state != rest) leads.push_back({.characters = 0, .state = rest});
  leads.back().characters = std::max(leads.back().characters, characters);
}

// `state` is the one after the bytes of `branch`.
void Rows::walk(Branch branch, Node* state) {
  if (state == store_.nothing) return;
  if (Node* top = top_of(state); top->term != nullptr && !top->is_nullable())
    return walk_term(branch, top, rest_of(store_, state));
  take(branch, 0, state);
  walk_below(branch, state);
}

void Rows::walk_below(Branch branch, Node* state) {
  if (vocabulary_.branches_below(branch) == 0) return;
  const Work::Level level(store_.work);
  const bool is_new = state->expansion == nullptr;
  const Expansion& expansion = states_.expand(state);
  count_steps(1 + (is_new ? 2 * expansion.threads.size() : 0));
  walk_key_threads(branch, expansion);
  vocabulary_.for_each_child(branch, expansion.first, [&](Byte byte, Branch child) {
    if (!is_open(child)) return;
    if (expansion.threads.size() > kFewThreads) return walk(child, states_.step(state, byte));
    // Most bytes are read by one term alone. That is followed with no new stacks.
    const Thread* only = nullptr;
    for (const Thread& thread : expansion.threads) {
      if (!thread.term->term->first.has(byte)) continue;
      if (only != nullptr) return walk(child, states_.step(state, byte));
      only = &thread;
    }
    if (only == nullptr) return;
    if (only->term->kind == Kind::Text) return walk_text(branch, only->term->numbers, only->rest);
    walk_term(child, after(store_, only->term, byte), only->rest);
  });
}

// The state after the bytes of `branch` is `term` on `rest`.
void Rows::walk_term(Branch branch, Node* term, Node* rest) {
  if (term == store_.nothing) return;
  if (term == store_.blank) return walk(branch, rest);
  take(branch, capped(std::uint64_t{term->shortest} + hidden_length(store_, term)), rest);
  if (vocabulary_.branches_below(branch) == 0) return;
  const Work::Level level(store_.work);
  if (term->kind == Kind::Text) return walk_text(branch, term->numbers, rest);
  if (term->is_nullable()) {
    if (!(states_.expand(rest).first & term->term->first).empty())
      return walk_below(branch, then(store_, term, rest));
    walk_below(branch, rest);
  }
  count_steps(1);
  vocabulary_.for_each_child(branch, term->term->first, [&](Byte byte, Branch child) {
    if (is_open(child)) walk_term(child, after(store_, term, byte), rest);
  });
}

// A fixed text is one way down from `branch`, and needs no derivatives.
void Rows::walk_text(Branch branch, Numbers bytes, Node* rest) {
  for (std::size_t read = 1; read <= bytes.size(); ++read) {
    branch = vocabulary_.child(branch, static_cast<Byte>(bytes[read - 1]));
    if (branch == kRoot) return;
    take(branch, static_cast<std::uint32_t>(bytes.size() - read), rest);
  }
  go_on(branch, rest);
}

void Rows::walk_key_threads(Branch branch, const Expansion& expansion) {
  for (const auto& [keys, rest, first] : expansion.key_threads) {
    bool may_start = false;
    vocabulary_.for_each_child(branch, first, [&](Byte, Branch) { may_start = true; });
    if (!may_start) continue;
    const Object object(store_, keys);
    const Lead lead{.characters = object.member_length(), .state = then(store_, object.members(), rest)};
    walk_keys(branch, object, object.range(), lead, rest);
  }
}

// Sorted keys are a trie too, so the two are followed together. A stack is made only where a key's text ends.
void Rows::walk_keys(Branch branch, const Object& object, Object::Range range, Lead lead, Node* rest) {
  const Work::Level level(store_.work);
  while (range.begin < range.end) {
    Object::Range run = object.first_run(range);
    range.begin = run.end;
    const Branch child = vocabulary_.child(branch, static_cast<Byte>(object.text_of(run.begin)[range.read]));
    if (child == kRoot || !object.leads_on(run)) continue;
    take(child, lead.characters, lead.state);
    if (vocabulary_.branches_below(child) == 0) continue;
    for (; run.begin < run.end && object.text_of(run.begin).size() == run.read; ++run.begin) {
      if (object.leads_on(run.begin))
        go_on(child, then(store_, object.rest_of_member(run.begin, run.read), rest));
    }
    walk_keys(child, object, run, lead, rest);
  }
}

// Follows the tokens below `branch` in `state`: by scans if they are many, or else one by one.
void Rows::go_on(Branch branch, Node* state) {
  if (!is_open(branch)) return;
  if (vocabulary_.tokens_between(branch + 1, vocabulary_.end_of(branch)).size() > kWideEnd) {
    gather_below(branch, state);
  } else {
    walk_below(branch, state);
  }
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
