// Spares most of a pass over the vocabulary, for terms that take nearly any text.
//
// A plain character is one that no string or mark treats specially, and nearly every token is made of
// those. If a term takes every text of up to `n` plain characters and none longer, then the plain tokens
// inside it are those of up to `n` characters, which the vocabulary has ready.
#pragma once

#include <optional>

#include "masks/vocabulary.h"

namespace core {

class PlainTokens {
 public:
  struct Fit {
    Numbers bits;             // The plain tokens inside the term.
    std::uint32_t most_left;  // The largest least length of what they leave of it.
    bool may_end;             // Whether the term may end inside one. It then takes them all.
  };

  PlainTokens(Store& store, const Vocabulary& vocabulary)
      : store_(store), vocabulary_(vocabulary), known_(store.arena) {}

  // Empty if the plain tokens have to be tried one by one.
  std::optional<Fit> fit(Node* term);

 private:
  // What is left of `term` after one plain character. `nothing` is among them if any is refused.
  Parts successors(Node* term);
  void add_successors(Node* term, Node* character, std::vector<Node*>& found);

  Store& store_;
  const Vocabulary& vocabulary_;
  Table<const Parts> known_;
};

}  // namespace core
