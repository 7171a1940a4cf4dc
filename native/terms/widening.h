// Terms that are close to a given one, and that many more states have in common.
//
// A string with room for 4,000 characters and one with room for 3,990 are different terms, yet no token is
// long enough to tell them apart. `Scans` says when such a term may stand in for another.
#pragma once

#include "terms/store.h"

namespace core {

// Without the upper bounds that no token can reach. It has all the texts of `term`.
Node* uncounted(Store& store, Node* term);

// With those bounds lowered to a little past a token's reach. It has only texts of `term`.
Node* with_near_counts(Store& store, Node* term);

// With a least count at its very start lowered to a token's reach.
Node* with_near_minimum(Store& store, Node* term);

// Without the finite lists of words that it excludes. It has all the texts of `term`.
Node* without_excluded_words(Store& store, Node* term);

}  // namespace core
