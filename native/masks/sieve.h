// Decides most tokens at once, where a walk would be long.
//
// Take `p ::= "a" p "a" | "b" p "b" | ""`. Each letter of a token is pushed on the stack, so a walk makes a
// new state for every branch of the trie. Two rough views of the state spare nearly all of that:
//
// - Its *front* is each stack cut off after the first rule, here just `p`. If the stack is cut again after
//   each byte, there are few states, and one sweep follows them all. What the front allows, the state allows.
// - Where the front refuses a byte, the rest of the stack may still take it. But if the grammar has no place
//   for that byte nearby, it is refused for good.
//
// The branches that neither view decides are *open*, and are walked as usual. So no row changes.
#pragma once

#include "masks/scans.h"
#include "masks/states.h"

namespace core {

struct Sifted {
  const TokenSet* allowed{};  // Null if the front allows no token.
  std::uint32_t growth = 0;   // No token in `allowed` adds more than this to the least length of a stack.
  std::vector<Branch> open;   // Sorted. None is below another.

  // Whether any token at or below `branch` is undecided.
  [[nodiscard]] bool leaves_open(Branch branch, const Vocabulary& vocabulary) const {
    const auto later = std::ranges::lower_bound(open, vocabulary.end_of(branch));
    return later != open.begin() && vocabulary.end_of(*std::prev(later)) > branch;
  }
};

class Sieve {
 public:
  Sieve(Store& store, const Vocabulary& vocabulary, States& states)
      : store_(store), vocabulary_(vocabulary), states_(states), known_(store.arena) {}

  Sifted sift(Node* state);
  // Whether `sift` would need no sweep.
  bool knows_front_of(Node* state) { return known_.find(front_of(state)->serial) != nullptr; }

 private:
  // What the vocabulary does in a front. All states with that front share it.
  struct Pass {
    const TokenSet* allowed{};
    std::uint32_t growth = 0;
    ByteSet taken;                  // The bytes of the branches that the front allows.
    std::span<const Exit> refused;  // The first branch that it refuses, on each way down the trie.
  };

  Node* front_of(Node* state, unsigned depth = 0);
  const Pass& pass_through(Node* front);
  ByteSet bytes_after(Node* state, const ByteSet& taken);

  Store& store_;
  const Vocabulary& vocabulary_;
  States& states_;
  Table<const Pass> known_;
};

}  // namespace core
