// Whether a term has any text. A token is allowed only if the output can still be completed after it.
//
// That is plain to see unless the term holds an intersection. Then it takes a search.
#pragma once

#include "derivatives.h"

namespace core {

bool is_alive(Store& store, Node* term);

// The derivative, or `nothing` if it has no text.
inline Node* after(Store& store, Node* term, Byte byte) {
  Node* rest = derive(store, term, byte);
  return rest->term->is_plain || is_alive(store, rest) ? rest : store.nothing;
}

}  // namespace core
