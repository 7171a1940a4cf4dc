// How many tokens an output still needs, and which tokens leave room for them.
#pragma once

#include "endings.h"
#include "rows.h"

namespace core {

class Budgets {
 public:
  Budgets(Store& store, const Vocabulary& vocabulary, States& states, Rows& rows)
      : store_(store),
        vocabulary_(vocabulary),
        states_(states),
        rows_(rows),
        endings_(store),
        needs_(store.arena),
        outlooks_(store.arena) {}

  // The tokens of a short ending, and one for the stop token. kEndless if there is none.
  std::uint32_t need(Node* state);

  // False only if no token of the state's row needs `left` tokens or more after it.
  bool may_ban(Node* state, std::int64_t left);

  // Takes those tokens out of `row`, and says whether it had any.
  bool ban(Node* state, std::int64_t left, Bits row);

 private:
  struct Cost {
    Token token;
    std::uint32_t need;
  };
  // What is needed after a state's tokens, worked out in three steps, each closer and dearer than the last.
  struct Outlook {
    std::span<const Lead> leads;
    bool has_many_states = false;
    std::int64_t most_by_lengths = 0;
    std::int64_t most_by_endings = -1;
    bool has_costs = false;
    std::uint32_t usual_need = 0;
    std::span<const Cost> unusual;
  };

  Outlook& outlook_of(Node* state);
  void find_costs(Node* state, Outlook& outlook);
  template <class Visit>
  void walk_below(Branch branch, Node* state, const Visit& visit);

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Rows& rows_;
  Endings endings_;
  Table<const std::uint32_t> needs_;
  Table<Outlook> outlooks_;
};

}  // namespace core
