// Follows text through a grammar, with no vocabulary: for `parse`, the final check and messages.
//
// A position is a small number. Nothing is forgotten, so a recogniser is made for one text and dropped.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "masks/states.h"

namespace core {

class Recogniser {
 public:
  using Position = std::size_t;
  static constexpr Position kRefused = 0;
  static constexpr Position kStart = 1;

  // The label of a mark that is still on a stack, and whether it can be reached with no more text.
  using OpenMark = std::pair<std::uint32_t, bool>;

  Recogniser(const std::shared_ptr<const Grammar>& grammar, std::uint64_t max_work);

  Position after(Position position, std::string_view bytes);
  Position either(Position one, Position other);
  [[nodiscard]] bool is_complete(Position position) const { return positions_.at(position)->is_nullable(); }
  std::vector<Byte> next_bytes(Position position);

  // The marks that are ahead in the rules that have begun, the nearest first.
  std::vector<OpenMark> open_marks(Position position);

  Work work;

 private:
  Position number_of(Node* state);

  Reach reach_{};
  Store store_;
  States states_;
  std::vector<Node*> positions_;
  std::unordered_map<Node*, Position> numbers_;
};

}  // namespace core
