// A short text for each node: the one with the fewest characters, and of those the first in order.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "masks/vocabulary.h"

namespace core {

// In a text, a token that is taken as a whole is the byte FF, which UTF-8 never holds, and then its id in
// four continuation bytes. So it counts as one character.
inline constexpr std::size_t kWholeTokenBytes = 5;
std::optional<Token> whole_token_at(std::string_view text);

class Endings {
 public:
  static constexpr std::uint32_t kMaxText = 1'000'000;  // A longer one is too long for any budget.

  Endings(Store& store, const Vocabulary& vocabulary)
      : store_(store), vocabulary_(vocabulary), known_(store.arena) {}

  // Adds the node's text to `text`. False if it has none that is short enough.
  bool write(Node* node, std::string& text);

  // Nodes that may be written in the place of `top`: itself, or each of its words or keys, up to `most`.
  std::vector<Node*> starts_of(Node* top, std::size_t most);

 private:
  using Text = std::optional<std::string>;

  bool append(Node* node, std::string& text);
  Text find(Node* node);
  Text shortest_option(Parts options);
  Text search(Node* term);
  [[nodiscard]] Text whole_token(const Node* symbol) const;

  Store& store_;
  const Vocabulary& vocabulary_;
  Table<const std::span<char>> known_;
  std::vector<const Node*> open_rules_;
  // A place in `open_rules_`. A text that had to avoid an open rule may not be the shortest elsewhere.
  std::size_t outermost_met_ = SIZE_MAX;
};

}  // namespace core
