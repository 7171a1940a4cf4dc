#include "budgets/needs.h"

#include "grammar/objects.h"
#include "grammar/symbols.h"

namespace core {
namespace {

// A longer word may take fewer tokens, so up to this many of those that may come next are tried.
constexpr std::size_t kMaxTried = 32;

std::uint32_t sum(std::uint64_t one, std::uint64_t other) { return capped(one + other); }

}  // namespace

std::uint32_t Needs::of(Node* state) {
  if (const std::uint32_t* known = needs_.find(state->serial)) return *known;
  const std::uint32_t tokens = best_way(state).tokens;
  return *needs_.add(state->serial, store_.arena.make(tokens == kNever ? kEndless : tokens + 1));
}

std::uint32_t Needs::at_most(Node* state) {
  const std::uint32_t tokens = to_end(state, {});
  return tokens == kNever ? kEndless : tokens + 1;
}

Needs::Way Needs::best_way(Node* state) {
  Way way;
  Way best;
  for (Node* stack : stacks_of(state)) try_ways(stack, way, {}, best);
  return best;
}

// `way.front` holds what comes before `stack`, and `before` is its count.
void Needs::try_ways(Node* stack, Way& way, Count before, Way& best) {
  if (stack->shortest > Endings::kMaxText) return;
  const Work::Level level(store_.work);
  Node* top = top_of(stack);
  Node* const rests = rest_of(store_, stack);
  std::vector<Node*> starts;
  // Stacks with the same top may or may not be merged, and that must not change the count.
  for (Node* rest : stacks_of(rests)) {
    if (top_of(rest)->kind == Kind::Keys) {
      way.front.push_back(top);
      try_ways(rest, way, through(top, before), best);
      way.front.pop_back();
      continue;
    }
    if (starts.empty()) starts = endings_.starts_of(top, kMaxTried);
    for (Node* start : starts) {
      const std::uint32_t tokens = to_end(rest, through(start, before));
      if (tokens > best.tokens || tokens == kNever) continue;
      Way found{.front = way.front, .rest = rest, .tokens = tokens};
      found.front.push_back(start);
      best = std::move(found);
    }
  }
}

// Of a set of stacks it takes the one with the fewest tokens. Stacks can be deep, so it does not recurse.
std::uint32_t Needs::to_end(Node* state, Count before) {
  if (before.tokens == kNever) return kNever;
  std::vector<std::pair<Node*, Branch>> pending;
  // Until a count is known, it is asked for and kNever stands in.
  const auto look_up = [&](Node* node, Count count) {
    if (count.tokens == kNever) return kNever;
    if (const std::uint32_t* known = to_end_.find(pair_key(node->serial, count.open)))
      return sum(count.tokens, *known);
    pending.emplace_back(node, count.open);
    return kNever;
  };
  const std::uint32_t at_once = look_up(state, before);
  if (pending.empty()) return at_once;
  while (!pending.empty()) {
    const auto [node, open] = pending.back();
    const std::size_t asked = pending.size();
    store_.work.spend(8 + node->parts.size());
    const Count start{.tokens = 0, .open = open};
    std::uint32_t tokens = kNever;
    if (node->is_nullable()) {
      tokens = count_text(vocabulary_.bytes_of(open), true).tokens;
    } else if (node->kind == Kind::Either) {
      for (Node* stack : node->parts) tokens = std::min(tokens, look_up(stack, start));
    } else if (node->shortest <= Endings::kMaxText) {
      tokens = look_up(rest_of(store_, node), through(top_of(node), start));
    }
    if (pending.size() > asked) continue;
    pending.pop_back();
    const std::uint64_t key = pair_key(node->serial, open);
    if (to_end_.find(key) == nullptr) to_end_.add(key, store_.arena.make(tokens));
  }
  return look_up(state, before);
}

Needs::Count Needs::through(Node* node, Count before) {
  if (node->is_nullable() || before.tokens == kNever) return before;
  store_.work.spend(1);
  const std::uint64_t key = pair_key(node->serial, before.open);
  const Count* count = through_.find(key);
  if (count == nullptr) count = through_.add(key, store_.arena.make(count_anew(node, before.open)));
  return {.tokens = sum(before.tokens, count->tokens), .open = count->open};
}

// It counts the very text that `Endings` gives for the node.
Needs::Count Needs::count_anew(Node* node, Branch open) {
  const Work::Level level(store_.work);
  if (node->shortest > Endings::kMaxText) return {.tokens = kNever};
  Count count{.tokens = 0, .open = open};
  switch (node->kind) {
    case Kind::Then:
    case Kind::Seq:
      for (; (node->kind == Kind::Then || node->kind == Kind::Seq) && !node->is_nullable();
           node = node->parts[1])
        count = through(node->parts[0], count);
      return through(node, count);
    case Kind::Members:
      for (Node* symbol : Object(store_, node).ending()) count = through(symbol, count);
      return count;
    case Kind::Keys:
      return through(Object(store_, node).soonest_key(), count);
    case Kind::Repeat:
    case Kind::Loop:
      return count_rounds(node->parts[0], node->low(), open);
    default:
      std::string text(vocabulary_.bytes_of(open));
      return endings_.write(node, text) ? count_text(text, false) : Count{.tokens = kNever};
  }
}

// The open token soon comes round again. Brent's method finds that cycle, and whole cycles are skipped.
Needs::Count Needs::count_rounds(Node* item, std::uint32_t rounds, Branch open) {
  Count count{.tokens = 0, .open = open};
  Count marked = count;
  for (std::uint32_t done = 0, marked_at = 0; done < rounds && count.tokens != kNever;) {
    count = through(item, count);
    ++done;
    if (count.open == marked.open) {
      const std::uint32_t period = done - marked_at;
      const std::uint32_t cycles = (rounds - done) / period;
      count.tokens = sum(count.tokens, std::uint64_t{cycles} * (count.tokens - marked.tokens));
      done += cycles * period;
    } else if (!std::has_single_bit(done)) {
      continue;
    }
    marked = count;
    marked_at = done;
  }
  return count;
}

// Unless the text is the last, a token that more bytes could make longer stays open.
Needs::Count Needs::count_text(std::string_view text, bool is_last) const {
  store_.work.spend(4 + (2 * text.size()));
  Count count;
  for (; !text.empty(); ++count.tokens) {
    if (whole_token_at(text)) {
      text.remove_prefix(kWholeTokenBytes);
      continue;
    }
    const Vocabulary::Match match = vocabulary_.longest_token(text);
    if (!is_last && match.open != kRoot) return {.tokens = count.tokens, .open = match.open};
    text.remove_prefix(std::max<std::size_t>(vocabulary_.at(match.token).depth, 1));
  }
  return count;
}

std::vector<Token> Needs::plan(Node* state, Numbers usable) {
  const Way way = best_way(state);
  if (way.tokens == kNever) return {};
  std::string written;
  Count count;
  const auto write = [&](Node* node) {
    endings_.write(node, written);
    count = through(node, count);
  };
  std::ranges::for_each(way.front, write);
  for (Node* rest = way.rest; !rest->is_nullable();) {
    if (rest->kind == Kind::Either) {
      rest = std::ranges::min(rest->parts, {}, [&](Node* stack) { return to_end(stack, count); });
    } else {
      write(top_of(rest));
      rest = rest_of(store_, rest);
    }
  }

  std::vector<Token> tokens;
  for (std::string_view text = written; !text.empty();) {
    if (const std::optional<Token> whole = whole_token_at(text)) {
      tokens.push_back(*whole);
      text.remove_prefix(kWholeTokenBytes);
      continue;
    }
    const Branch branch = vocabulary_.longest_token(text).token;
    const Numbers alike = vocabulary_.tokens_at(branch);
    const auto token = std::ranges::find_if(alike, [&](Token each) { return has_bit(usable, each); });
    if (token == alike.end()) break;
    tokens.push_back(*token);
    text.remove_prefix(vocabulary_.at(branch).depth);
  }
  return tokens;
}

}  // namespace core
