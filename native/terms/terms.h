// Builds terms: regular expressions over bytes, with counts, intersection and difference.
//
// Each function simplifies, so that a term has finitely many different derivatives.
#pragma once

#include "terms/store.h"

namespace core {

Node* text(Store& store, Numbers bytes);
Node* seq(Store& store, Node* head, Node* tail);
Node* alt(Store& store, Parts options);
Node* repeat(Store& store, Node* item, std::uint32_t low, std::uint32_t high);
// `parts` are the term to exclude, and then the terms that a text must all be in.
Node* both(Store& store, Parts parts);

// Interns a term that is already simplified.
Node* term_of(Store& store, Kind kind, Numbers numbers, Parts parts);

// The options of an Alt, or else the term itself. The result refers to the caller's variable.
inline Parts options_of(Node* const& term) { return term->kind == Kind::Alt ? term->parts : Parts(&term, 1); }

// How many rounds of `item` one token can touch, and one more.
std::uint32_t reach_of(const Store& store, const Node* item);

// How many characters `bytes` touch.
std::uint32_t count_characters(Numbers bytes);

}  // namespace core
