// Which tokens leave room for an ending.
//
// A state is asked three questions, each closer and dearer than the last. Do lengths alone show that every
// token fits? Do the endings of the stacks below its terms show it? If not, what does each token need?
#pragma once

#include "budgets/needs.h"
#include "budgets/token_groups.h"
#include "masks/rows.h"

namespace core {

class Budgets {
 public:
  Budgets(Store& store, const Vocabulary& vocabulary, States& states, Rows& rows)
      : needs(store, vocabulary),
        store_(store),
        vocabulary_(vocabulary),
        states_(states),
        rows_(rows),
        groups_(store, vocabulary, states),
        outlooks_(store.arena),
        rates_(store.arena) {}

  // True only if it is known, with no work, that every token of the state's row fits in `left` tokens.
  [[nodiscard]] bool is_known_to_fit(const Node* state, std::int64_t left) const {
    const Outlook* outlook = outlooks_.find(state->serial);
    return outlook != nullptr && left > outlook->most;
  }

  // False only if no token of the state's row needs `left` tokens or more after it. It is cheapest right
  // after that row is built. `state` is one of `grammar`.
  bool may_ban(Node* state, std::int64_t left, const std::shared_ptr<const Grammar>& grammar);

  // Takes those tokens out of `row`, and says whether it had any. `may_ban` must have been true.
  bool ban(Node* state, std::int64_t left, Bits row);

  Needs needs;

 private:
  enum class Basis : std::uint8_t { Nothing, Lengths, Endings, Tokens };
  struct Cost {
    std::uint32_t need;
    Numbers tokens;
  };
  struct Outlook {
    std::int64_t most = INT64_MAX;  // No token needs more after it.
    Basis basis = Basis::Nothing;
    std::uint32_t usual_need = 0;
    std::span<const Cost> unusual;
  };

  Outlook& outlook_of(Node* state);
  std::int64_t tokens_per_character(const std::shared_ptr<const Grammar>& grammar);
  std::int64_t most_by_lengths(Node* state, std::int64_t rate);
  std::int64_t most_by_endings(Node* state, std::int64_t rate);
  void find_costs(Node* state, Outlook& outlook);

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Rows& rows_;
  TokenGroups groups_;
  Table<Outlook> outlooks_;
  Table<const std::int64_t> rates_;
};

}  // namespace core
