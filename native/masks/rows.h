// The tokens that a state allows: the scans of its terms, and a walk from their exits through the stacks.
#pragma once

#include <optional>

#include "grammar/objects.h"
#include "masks/sieve.h"
#include "masks/token_filter.h"

namespace core {

// A few shared sets and a short list. Rows are interned, so many states have the same one.
struct Row {
  std::span<const TokenSet* const> sets;
  Numbers tokens;
  Numbers stops;
  std::uint32_t filter{};
  std::uint32_t number{};  // Counts from 0 in each cache.
  std::uint32_t uses{};
};

// Some tokens lead to `state`, with up to `characters` still to write before it.
struct Lead {
  std::uint32_t characters;
  Node* state;
};

struct Gathered {
  std::vector<const TokenSet*> sets;
  std::vector<Token> tokens;
  std::vector<Lead> leads;
  bool has_many_states = false;  // The tokens lead to so many that the sieve was used.
};

class Rows {
 public:
  Rows(Store& store, const Vocabulary& vocabulary, States& states)
      : store_(store),
        vocabulary_(vocabulary),
        states_(states),
        scans_(store, vocabulary),
        sieve_(store, vocabulary, states),
        by_state_(store.arena),
        by_content_(store.arena) {}

  // Null unless `of` has been asked for it.
  [[nodiscard]] Row* known(const Node* state, const TokenFilter& filter) const {
    if (state->first_row == nullptr || state->first_row->filter == filter.serial) return state->first_row;
    return by_state_.find(pair_key(state->serial, filter.serial));
  }

  // `nothing` stands for the state after a stop token. `built` counts the rows that were not known.
  Row& of(Node* state, const TokenFilter& filter, std::uint64_t& built);

  // Valid until the next call. It takes no work if the state's row was the last to be built.
  const Gathered& gather(Node* state);

  bool may_stop(Node* state, Token stop, const TokenFilter& filter);

 private:
  Row& remember(Node* state, Row& row);
  Row& build(Node* state, const TokenFilter& filter);
  void gather_whole_tokens(Node* state);
  void gather_below(Branch top, Node* state);
  void follow_exits(const Scan& scan, Node* rest);
  void take(Branch branch, std::uint32_t characters, Node* rest);
  void walk(Branch branch, Node* state);
  void walk_below(Branch branch, Node* state);
  void walk_term(Branch branch, Node* term, Node* rest);
  void walk_text(Branch branch, Numbers bytes, Node* rest);
  void walk_key_threads(Branch branch, const Expansion& expansion);
  void walk_keys(Branch branch, const Object& object, Object::Range range, Lead lead, Node* rest);
  void go_on(Branch branch, Node* state);
  void count_steps(std::size_t steps);
  [[nodiscard]] bool is_open(Branch branch) const {
    return !sifted_ || sifted_->leaves_open(branch, vocabulary_);
  }

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Scans scans_;
  Sieve sieve_;
  Table<Row> by_state_;
  Table<Row> by_content_;
  std::uint32_t row_count_ = 0;
  Numbers every_token_;

  // About the state that is being gathered.
  Node* state_{};
  Gathered gathered_;
  bool is_gathered_ = false;
  std::size_t steps_walked_ = 0;
  std::size_t steps_allowed_ = 0;  // Before the sieve is tried.
  std::optional<Sifted> sifted_;
};

// Says whether it allows any token.
bool write_row(const Row& row, const TokenFilter& filter, Bits bits);

}  // namespace core
