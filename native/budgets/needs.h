// How many tokens a short ending takes, if each token is as long as can be.
//
// An ending may be thousands of bytes long, and most of it is shared with the endings of many other states.
// So it is not written out. It is counted part by part, and each part's count is kept. All that one part
// passes to the next is the token that is still open: after `","na` that may be the branch `na` of the trie.
#pragma once

#include "budgets/endings.h"

namespace core {

class Needs {
 public:
  Needs(Store& store, const Vocabulary& vocabulary)
      : store_(store),
        vocabulary_(vocabulary),
        endings_(store, vocabulary),
        needs_(store.arena),
        to_end_(store.arena),
        through_(store.arena) {}

  // With one for the stop token. kEndless if no ending is short enough for any budget.
  std::uint32_t of(Node* state);
  // No less than that. It tries only one of the words or keys that may come next.
  std::uint32_t at_most(Node* state);

  // The tokens that `of` has counted, without the stop token. They end early where `usable` has none.
  std::vector<Token> plan(Node* state, Numbers usable);

 private:
  static constexpr std::uint32_t kNever = kLongest;

  struct Count {
    std::uint32_t tokens = 0;  // kNever if there is no text.
    Branch open = kRoot;       // The bytes after those tokens.
  };
  // One way to end: the endings of `front`, and then that of `rest`.
  struct Way {
    std::vector<Node*> front;
    Node* rest{};
    std::uint32_t tokens = kNever;
  };

  void try_ways(Node* stack, Way& way, Count before, Way& best);
  Way best_way(Node* state);
  std::uint32_t to_end(Node* state, Count before);
  Count through(Node* node, Count before);
  Count count_anew(Node* node, Branch open);
  Count count_rounds(Node* item, std::uint32_t rounds, Branch open);
  Count count_text(std::string_view text, bool is_last) const;

  Store& store_;
  const Vocabulary& vocabulary_;
  Endings endings_;
  Table<const std::uint32_t> needs_;
  // These two are by a node and the token that is open before it.
  Table<const std::uint32_t> to_end_;
  Table<const Count> through_;
};

}  // namespace core
