#include "drafts/spacing.h"

#include <algorithm>

namespace core::drafts {

void Spacing::note(Byte byte) {
  if (byte == '\n') {
    gap_ = {.breaks_line = true, .width = 0};
  } else if (is_blank(byte)) {
    ++gap_.width;
    if (gap_.breaks_line) indent_byte_ = byte;
  } else {
    learn_gap_before(byte);
    if (is_opener(byte)) broken_ <<= 1;
    if (is_closer(byte)) broken_ >>= 1;
    mark_ = byte;
    gap_ = {};
  }
}

void Spacing::note_text(Byte byte) {
  if (mark_ == '>' && !gap_.breaks_line) breaks_after_tag_ = byte == '\n';
  gap_ = {.breaks_line = byte == '\n', .width = 0};
  if (!is_blank(byte)) mark_ = byte == '>' ? byte : 0;
}

void Spacing::learn_gap_before(Byte byte) {
  if (is_opener(mark_) && !is_closer(byte)) {
    breaks_after_opener_ = gap_.breaks_line;
    broken_ |= gap_.breaks_line ? 1 : 0;
    if (gap_.breaks_line && gap_.width >= indent_) indent_step_ = gap_.width - indent_;
  } else if (mark_ == '>') {
    breaks_after_tag_ = gap_.breaks_line;
  } else if (mark_ == ':' && !gap_.breaks_line) {
    if (gap_.width != after_colon_) after_comma_ = gap_.width;
    after_colon_ = gap_.width;
  } else if (mark_ == ',' && !gap_.breaks_line) {
    after_comma_ = gap_.width;
  }
  if (gap_.breaks_line) indent_ = gap_.width;
}

Spacing::Gap Spacing::expected_before(Byte lead) const {
  if (is_opener(mark_)) {
    const bool breaks = (breaks_after_opener_ || gap_.breaks_line) && !is_closer(lead);
    return {.breaks_line = breaks, .width = breaks ? indent_ + indent_step_ : 0};
  }
  if (is_closer(lead) && is_broken())
    return {.breaks_line = true, .width = indent_ - std::min(indent_, indent_step_)};
  if (mark_ == ',') return {.breaks_line = is_broken(), .width = is_broken() ? indent_ : after_comma_};
  if (mark_ == ':') return {.breaks_line = false, .width = after_colon_};
  return {.breaks_line = (mark_ == '>' || lead == '<') && breaks_after_tag_, .width = 0};
}

Byte Spacing::next_before(Byte lead) const {
  const Gap expected = expected_before(lead);
  if (expected.breaks_line && !gap_.breaks_line) return '\n';
  if (expected.breaks_line != gap_.breaks_line || gap_.width >= expected.width) return lead;
  return expected.breaks_line ? indent_byte_ : Byte{' '};
}

Byte Spacing::next_in_text(Byte lead) const {
  return lead == '<' && breaks_after_tag_ && !gap_.breaks_line ? Byte{'\n'} : lead;
}

}  // namespace core::drafts
