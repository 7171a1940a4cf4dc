// A class of characters, read one byte of UTF-8 at a time.
//
// Its numbers are how many continuation bytes are still to come, and then sorted, inclusive ranges. At the
// start of a character the ranges hold code points. Inside one, they hold the values that the bits still
// to come may have. So after E3, [U+3041-U+3096] is {2, 0x041, 0x096}, and after E3 81 it is {1, 0x01, 0x3F}.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "terms/node.h"

namespace core {

// Sets `first` and `cuts`.
void describe_characters(Numbers numbers, TermFacts& facts);

// The numbers of what is left after `byte`, which must be in `first`. Empty if the character is then whole.
std::vector<std::uint32_t> characters_after(Numbers numbers, Byte byte);

// The bytes that complete one character of the class: a readable one, or else its first.
std::vector<Byte> example_character(Numbers numbers);

// How many characters `bytes` are, if they are whole characters of the class.
std::optional<std::size_t> count_within(Numbers numbers, std::string_view bytes);

}  // namespace core
