// Sorts the tokens by where they lead, so that a budget has to try only one token of each group.
#pragma once

#include "states.h"

namespace core {

struct Groups {
  // Inside a string most tokens are in one group. That comes first, and lists only one of its tokens.
  std::span<const Numbers> lists;
  // Tokens that are in no group, and may lead anywhere or be refused.
  Numbers others;
};

class TokenGroups {
 public:
  TokenGroups(Store& store, const Vocabulary& vocabulary, States& states)
      : store_(store), vocabulary_(vocabulary), states_(states), by_term_(store.arena) {}

  Groups of(Node* state);

 private:
  const Groups& inside(Node* term);
  Groups by_states(Node* state);

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Table<const Groups> by_term_;
};

}  // namespace core
