#include "masks/states.h"

#include "grammar/objects.h"
#include "grammar/symbols.h"
#include "terms/liveness.h"
#include "terms/terms.h"
#include "terms/widening.h"

namespace core {

Node* States::step(Node* state, Byte byte) {
  const Expansion& expansion = expand(state);
  if (!expansion.first.has(byte)) return store_.nothing;
  // Most states take one byte only, and that edge stays out of the table.
  if (expansion.first_edge == nullptr) {
    Node* next = step_threads(expansion, byte);
    state->expansion->first_edge_byte = byte;
    return state->expansion->first_edge = next;
  }
  if (expansion.first_edge_byte == byte) return expansion.first_edge;
  const std::uint64_t key = pair_key(state->serial, byte);
  if (Node* known = edges_.find(key)) return known;
  return edges_.add(key, step_threads(expansion, byte));
}

Node* States::step_in_passing(Node* state, Byte byte) {
  const std::uint64_t key = pair_key(state->serial, byte);
  if (Node* known = edges_.find(key)) return known;
  return edges_.add(key, step_threads(expander_.threads_for(state, byte), byte));
}

Node* States::step_threads(const Expansion& expansion, Byte byte) {
  store_.work.spend(16 + expansion.threads.size());
  reached_.clear();
  for (const auto& [term, rest] : expansion.threads) {
    if (term->term->first.has(byte)) reached_.push_back(then(store_, after(store_, term, byte), rest));
  }
  for (const auto& [keys, rest, first] : expansion.key_threads) {
    if (first.has(byte)) Object(store_, keys).add_stacks_after(byte, rest, reached_);
  }
  return either(store_, reached_);
}

Node* States::follow(Node* state, std::string_view bytes) {
  store_.work.spend(4 * bytes.size());
  while (!bytes.empty() && state != store_.nothing) {
    const std::size_t before = bytes.size();
    state = follow_inside(state, bytes);
    if (bytes.size() == before) {
      state = step(state, static_cast<Byte>(bytes[0]));
      bytes.remove_prefix(1);
    }
  }
  return state;
}

Node* States::with_whole_token(Node* state, Token token, Node* by_bytes) {
  // This spares most states an expansion.
  if (top_of(state)->term != nullptr && !top_of(state)->is_nullable()) return by_bytes;
  Node* next = by_bytes;
  for (const auto& [symbol, rest] : expand(state).token_threads) {
    store_.work.spend(4);
    if (matches(symbol, token)) next = next == store_.nothing ? rest : either(store_, std::array{next, rest});
  }
  return next;
}

// Takes bytes off the front for as long as every stack stays inside its top term. The states in between
// are not made, since most would never be used again.
Node* States::follow_inside(Node* state, std::string_view& bytes) {
  const auto stays_inside = [](const Node* top) { return top->term != nullptr && !top->is_nullable(); };
  const Parts stacks = stacks_of(state);
  reached_.resize(stacks.size());
  std::ranges::transform(stacks, reached_.begin(), top_of);
  if (!std::ranges::all_of(reached_, stays_inside)) return state;
  // A fixed text is passed in one move, with no derivative for each byte.
  if (stacks.size() == 1 && reached_[0]->kind == Kind::Text) {
    const Numbers wanted = reached_[0]->numbers;
    const std::size_t count = std::min(wanted.size(), bytes.size());
    const auto is_same = [](std::uint32_t one, char other) { return one == static_cast<Byte>(other); };
    if (!std::ranges::equal(wanted.first(count), bytes.substr(0, count), is_same)) return store_.nothing;
    bytes.remove_prefix(count);
    return then(store_, text(store_, wanted.subspan(count)), rest_of(store_, state));
  }
  do {
    store_.work.spend(stacks.size());
    for (Node*& top : reached_) top = after(store_, top, static_cast<Byte>(bytes[0]));
    bytes.remove_prefix(1);
  } while (!bytes.empty() && std::ranges::all_of(reached_, stays_inside));
  if (stacks.size() == 1 && reached_[0] == top_of(state)) return state;
  for (std::size_t at = 0; at < stacks.size(); ++at)
    reached_[at] = then(store_, reached_[at], rest_of(store_, stacks[at]));
  return either(store_, reached_);
}

Node* States::representative(Node* state) {
  const auto counts_far = [](Node* stack) {
    const TermFacts* top = top_of(stack)->term;
    return top != nullptr && top->has_far_count && top->is_plain;
  };
  if (std::ranges::none_of(stacks_of(state), counts_far)) return state;
  std::vector<Node*> stacks;
  for (Node* stack : stacks_of(state)) {
    stacks.push_back(
        counts_far(stack) ? then(store_, uncounted(store_, top_of(stack)), rest_of(store_, stack)) : stack);
  }
  return either(store_, stacks);
}

}  // namespace core
