// Whether a term has any text. A token is allowed only if the output can still be completed after it.
//
// That is plain to see unless the term holds an intersection. Then it takes a search.
#pragma once

#include "terms/derivatives.h"

namespace core {

// Some text of `term` has no more characters than this. kEndless if it has no text.
std::uint32_t length_of_a_text(Store& store, Node* term);

inline bool is_alive(Store& store, Node* term) { return length_of_a_text(store, term) != kEndless; }

// By how much the least length of a term may be too low. It is 0 for any other symbol.
inline std::uint32_t hidden_length(Store& store, Node* symbol) {
  if (symbol->term == nullptr || symbol->term->is_plain) return 0;
  const std::uint32_t length = length_of_a_text(store, symbol);
  return length == kEndless ? 0 : length - std::min(length, symbol->shortest);
}

// The derivative, or `nothing` if it has no text.
inline Node* after(Store& store, Node* term, Byte byte) {
  Node* rest = derive(store, term, byte);
  return rest->term->is_plain || is_alive(store, rest) ? rest : store.nothing;
}

}  // namespace core
