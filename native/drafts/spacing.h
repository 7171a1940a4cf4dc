// The whitespace that an output puts between its marks, learned as it goes.
//
// After `{\n  "a": 1,` it expects `\n  `, and before the closing brace `\n`. After `{"a":1,` it expects none.
#pragma once

#include "drafts/bytes.h"

namespace core::drafts {

class Spacing {
 public:
  // For each byte outside free text.
  void note(Byte byte);
  // For each byte inside it.
  void note_text(Byte byte);

  [[nodiscard]] bool has_gap() const { return gap_.breaks_line || gap_.width > 0; }
  [[nodiscard]] bool follows_tag() const { return mark_ == '>'; }

  // The next byte on the way to `lead`: whitespace, or `lead` itself.
  [[nodiscard]] Byte next_before(Byte lead) const;
  // The same from inside free text. There, only a tag such as `</a>` can have a line of its own.
  [[nodiscard]] Byte next_in_text(Byte lead) const;

 private:
  struct Gap {
    bool breaks_line = false;
    std::uint32_t width = 0;  // After the line break, if it has one.
  };

  [[nodiscard]] Gap expected_before(Byte lead) const;
  void learn_gap_before(Byte byte);
  [[nodiscard]] bool is_broken() const { return (broken_ & 1) != 0; }

  Byte mark_ = 0;  // The latest byte that is no whitespace.
  Gap gap_;        // What stands after it so far.
  std::uint64_t broken_ =
      0;  // A bit for each open bracket, the innermost lowest: its items have a line each.
  std::uint32_t indent_ = 0;  // Of the present line.
  std::uint32_t indent_step_ = 2;
  Byte indent_byte_ = ' ';
  std::uint32_t after_colon_ = 1;
  std::uint32_t after_comma_ = 1;  // Within a line.
  bool breaks_after_opener_ = false;
  bool breaks_after_tag_ = true;
};

}  // namespace core::drafts
