#include "states.h"

#include "liveness.h"
#include "symbols.h"
#include "widening.h"

namespace core {

Node* States::step(Node* state, Byte byte) {
  const std::uint64_t key = pair_key(state->serial, byte);
  if (Node* known = edges_.find(key)) return known;
  const Expansion& expansion = expand(state);
  if (!expansion.first.has(byte)) return store_.nothing;
  store_.work.spend(16 + expansion.threads.size());
  reached_.clear();
  for (const auto& [term, rest] : expansion.threads) {
    if (term->term->first.has(byte)) reached_.push_back(then(store_, after(store_, term, byte), rest));
  }
  return edges_.add(key, either(store_, reached_));
}

Node* States::follow(Node* state, std::string_view bytes) {
  store_.work.spend(4 * bytes.size());
  for (const char byte : bytes) state = step(state, static_cast<Byte>(byte));
  return state;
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
