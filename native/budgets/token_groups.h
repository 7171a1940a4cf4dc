// Sorts the tokens by where they lead, so that a budget has to try only one token of each group.
#pragma once

#include "masks/states.h"

namespace core {

struct Group {
  Numbers tokens;
  Node* reached{};  // Null if many states share the group.
};

struct Groups {
  // Inside a string most tokens are in one group. That comes first, and lists only one of its tokens.
  std::span<const Group> lists;
  // Tokens that are in no group, and may lead anywhere or be refused.
  Numbers others;
};

class TokenGroups {
 public:
  TokenGroups(Store& store, const Vocabulary& vocabulary, States& states)
      : store_(store), vocabulary_(vocabulary), states_(states), by_term_(store.arena) {}

  // `has_many_states` says that nearly every token leads to a state of its own.
  Groups of(Node* state, bool has_many_states);

 private:
  const Groups& inside(Node* term);
  bool takes_any_plain_text(Node* state);
  Groups by_states(Node* state, bool has_many_states);
  template <class Visit>
  void walk_below(Branch branch, Node* state, const Visit& visit);

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Table<const Groups> by_term_;
};

}  // namespace core
