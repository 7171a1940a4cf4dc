// A state is what is left to read: a stack, or a set of stacks. Equal states are one node, whatever text
// or request led to them, and so they share their rows.
#pragma once

#include <string_view>

#include "grammar/expansion.h"
#include "masks/vocabulary.h"

namespace core {

class States {
 public:
  explicit States(Store& store)
      : store_(store), expander_(store), edges_(store.arena), token_edges_(store.arena) {}

  const Expansion& expand(Node* state) { return expander_.expand(state); }

  // `nothing` if no text of `state` starts that way.
  Node* step(Node* state, Byte byte);
  // The same, and cheaper for a state that will take only a byte or two.
  Node* step_in_passing(Node* state, Byte byte);
  Node* follow(Node* state, std::string_view bytes);
  // The same for a token, read as its bytes or as a whole.
  Node* after_token(Node* state, const Vocabulary& vocabulary, Token token) {
    const std::string_view bytes = vocabulary.spelling(token);
    return with_whole_token(state, token, bytes.empty() ? store_.nothing : follow(state, bytes));
  }
  // The same, and the result is remembered.
  Node* follow(Node* state, const Vocabulary& vocabulary, Token token) {
    const std::uint64_t key = pair_key(state->serial, token);
    if (Node* known = token_edges_.find(key)) return known;
    return token_edges_.add(key, after_token(state, vocabulary, token));
  }
  // Adds to `by_bytes`, where the bytes of `token` lead from `state`, the stacks that take it as a whole.
  Node* with_whole_token(Node* state, Token token, Node* by_bytes);

  // A state with the same row and the same short endings, which more states have in common.
  Node* representative(Node* state);

 private:
  Node* step_threads(const Expansion& expansion, Byte byte);
  Node* follow_inside(Node* state, std::string_view& bytes);

  Store& store_;
  Expander expander_;
  Table<Node> edges_;
  Table<Node> token_edges_;
  std::vector<Node*> reached_;
};

}  // namespace core
