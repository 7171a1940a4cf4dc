// Opens the rules on top of a set of stacks, until each has a term or some keys on top.
//
// This is the prediction step of Earley's algorithm. Each symbol that can come first is a *call*, and is
// opened once however many stacks wait for it. A call's *returns* say what follows it: some symbols, and
// then whatever follows its caller. Solving the returns gives each term one set of stacks to go on with.
//
// - Ambiguity: stacks with the same top share it, so their number stays polynomial.
// - Left recursion: a call returns to itself. If `e` is followed by `"+" n` and then by what follows `e`,
//   or else by `r`, then it is followed by `("+" n)* r`.
// - Empty rules: a call stands only for its texts that are not empty, and the caller steps over it too.
#pragma once

#include <optional>
#include <vector>

#include "terms/store.h"

namespace core {

namespace drafts {
struct Hint;
}

struct Thread {
  Node* term;  // The next byte is the first of a text of this term.
  Node* rest;
};

struct TokenThread {
  Node* symbol;  // Of the kind Tokens. The next token is one that it matches.
  Node* rest;
};

struct KeyThread {
  Node* keys;  // Of the kind Keys. It is not opened: the next byte says which of its keys matter.
  Node* rest;
  ByteSet first;
};

struct Expansion {
  std::span<const KeyThread> key_threads;
  std::span<const Thread> threads;
  std::span<const TokenThread> token_threads;
  ByteSet first;
  // For `States::step`: the first byte that was taken, and where it leads.
  Byte first_edge_byte{};
  Node* first_edge{};
  const drafts::Hint* hint{};  // Null until a draft passes here.
};

class Expander {
 public:
  explicit Expander(Store& store) : store_(store) {}

  const Expansion& expand(Node* state) {
    return state->expansion != nullptr ? *state->expansion : expand_anew(state);
  }

  // At least the threads of `expand` that may begin with `byte`. They are valid until the next call.
  Expansion threads_for(Node* state, Byte byte);

 private:
  static constexpr std::uint32_t kOutside = kEndless;  // As a caller: `rest` is all that is left.

  struct Return {
    std::uint32_t caller;
    Node* rest;
  };
  struct Call {
    Node* symbol{};
    std::vector<Return> returns;
    bool is_being_solved = false;
  };

  const Expansion& expand_anew(Node* state);
  void find_threads(Node* state, std::optional<Byte> only);
  void open(std::uint32_t call);
  void visit_pending(std::uint32_t caller);
  void add_call(Node* symbol, Return back);
  void solve(std::uint32_t call);
  void merge_returns(std::uint32_t call, std::vector<Return>& returns);

  Store& store_;
  std::vector<Call> calls_;  // Only the first `call_count_` are in use. The others keep their memory.
  std::uint32_t call_count_ = 0;
  std::vector<Node*> pending_;
  std::vector<Thread> threads_;
  std::vector<TokenThread> token_threads_;
  std::vector<KeyThread> key_threads_;
  std::uint64_t call_stamp_ = 0;
  std::uint64_t visit_stamp_ = 0;
};

}  // namespace core
