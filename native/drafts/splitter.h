// Splits a guess into tokens as the tokenizer would, since a model refuses any other split of the same text.
//
// Calling the tokenizer would cost more than the rest of a step, so this does what the common ones do. They
// cut a text into pieces such as ` "`, `name` and `":`, and merge the bytes of each piece pair by pair.
// Their ids are in the order of those merges, so the vocabulary alone says which pair is next.
#pragma once

#include "drafts/guess.h"

namespace core::drafts {

// What a caller asks for.
struct Wish {
  std::size_t count;    // The most tokens.
  double least_chance;  // That all of them are right.
  // Most tokenizers give the last space of a run to the word after it. Gemma's does not.
  bool keeps_spaces_whole;
};

class Splitter {
 public:
  Splitter(const Vocabulary& vocabulary, Guess& guess, const Wish& wish)
      : vocabulary_(vocabulary), guess_(guess), wish_(wish) {}

  std::vector<Token> split();

 private:
  // Some bytes of the guess, which end where the next part begins.
  struct Part {
    std::size_t start;
    Branch branch;
    Branch joined = kRoot;  // With the next part, if that makes a token.
  };

  [[nodiscard]] std::size_t end_of_mark(std::size_t start);
  [[nodiscard]] std::size_t end_of_piece(std::size_t start);
  [[nodiscard]] bool is_cut_before(std::size_t index, std::size_t start);
  [[nodiscard]] Branch token_from(Branch branch, std::size_t start, std::size_t end);
  [[nodiscard]] Token id_of(Branch branch) const;
  void merge(std::size_t start, std::size_t end);

  const Vocabulary& vocabulary_;
  Guess& guess_;
  Wish wish_;
  std::vector<Part> parts_;
};

}  // namespace core::drafts
