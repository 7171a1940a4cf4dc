// Builds stacks and sets of stacks, and turns a grammar's entries into nodes when they are first needed.
#pragma once

#include "terms/store.h"

namespace core {

// The stack with `top` on `rest`. A top may be a whole stack, so pushing the rest of a rule is one node.
Node* then(Store& store, Node* top, Node* rest);
Node* either(Store& store, Parts options);
Node* loop(Store& store, Node* body, std::uint32_t low, std::uint32_t high);

Node* load(Store& store, Node* source, std::uint32_t entry);
Node* root_of(Store& store, const std::shared_ptr<const Grammar>& grammar);

inline Node* body_of(Store& store, const Node* rule) { return load(store, rule->parts[0], rule->numbers[0]); }

// For a symbol of the kind Tokens.
inline bool is_negated(const Node* tokens) { return tokens->numbers[0] != 0; }
inline bool matches(const Node* tokens, std::uint32_t id) {
  return std::ranges::binary_search(tokens->numbers.subspan(1), id) != is_negated(tokens);
}

// The stacks of a set, or else the node itself. The result refers to the caller's variable.
inline Parts stacks_of(Node* const& state) {
  return state->kind == Kind::Either ? state->parts : Parts(&state, 1);
}

// Any symbol is a stack of one.
inline Node* top_of(Node* stack) { return stack->kind == Kind::Then ? stack->parts[0] : stack; }
inline Node* rest_of(const Store& store, const Node* stack) {
  return stack->kind == Kind::Then ? stack->parts[1] : store.blank;
}

}  // namespace core
