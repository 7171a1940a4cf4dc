// Short texts that complete a state.
//
// Ties go to the first text in order. So whatever is written of an ending, its rest is an ending of the
// state that is then reached, and a plan that fits a budget once keeps fitting it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store.h"

namespace core {

class Endings {
 public:
  explicit Endings(Store& store) : store_(store), known_(store.arena) {}

  // The shortest of each stack, and one for each of a few words or keys that come next, since a longer word
  // may take fewer tokens. Empty if all are too long for any budget.
  std::vector<std::string> of(Node* state);

 private:
  using Text = std::optional<std::string>;

  void add_endings(std::string before, Node* stack, std::vector<std::string>& endings);
  bool append(Node* node, std::string& text);
  Text find(Node* node);
  Text shortest_option(Parts options);
  Text search(Node* term);

  Store& store_;
  Table<const std::span<char>> known_;
  std::vector<const Node*> open_rules_;
  // A place in `open_rules_`. A text that had to avoid an open rule may not be the shortest elsewhere.
  std::size_t outermost_met_ = SIZE_MAX;
};

}  // namespace core
