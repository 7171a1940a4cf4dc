// The kinds of byte that guessing tells apart.
#pragma once

#include <string_view>

#include "base/byte_set.h"

namespace core::drafts {

inline bool is_digit(Byte byte) { return byte >= '0' && byte <= '9'; }
inline bool is_capital(Byte byte) { return byte >= 'A' && byte <= 'Z'; }
inline Byte lower_case(Byte byte) { return is_capital(byte) ? byte + ('a' - 'A') : byte; }
// Any byte of a character outside ASCII counts as one.
inline bool is_letter(Byte byte) {
  return byte >= 0x80 || (lower_case(byte) >= 'a' && lower_case(byte) <= 'z');
}
inline bool is_in_word(Byte byte) { return is_letter(byte) || is_digit(byte); }
inline bool is_blank(Byte byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }
inline bool is_punctuation(Byte byte) { return !is_in_word(byte) && !is_blank(byte); }
inline bool is_opener(Byte byte) { return byte == '{' || byte == '[' || byte == '('; }
inline bool is_closer(Byte byte) { return byte == '}' || byte == ']' || byte == ')'; }

}  // namespace core::drafts
