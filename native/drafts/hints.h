// What the rules suggest at one state. It depends on that state alone, so all requests share it.
#pragma once

#include "masks/states.h"

namespace core::drafts {

// How much freedom the model has.
enum class Room : std::uint8_t { Listed, Digits, Text };

// Why a byte is suggested.
enum class Reason : std::uint8_t {
  None,
  OnlyWay,  // Apart from whitespace.
  NextKey,  // It leads to the first key that is declared after the latest one.
  Choice,   // It is one of several, such as the first letter of an enum's value.
  Exit,     // It ends a free value.
};

struct Hint {
  ByteSet allowed;  // The bytes worth a vote. Inside an intersection, some may lead nowhere.
  Room room = Room::Text;
  Reason reason = Reason::None;
  Byte lead = 0;    // The suggested byte, after any whitespace.
  Byte closer = 0;  // If the lead is a comma, the bracket that could stand in its place.
  bool is_forced = false;
  bool may_end = false;
  // Equal at like places of one grammar, such as in the value of the same key of two objects in a list.
  std::uint32_t place = 0;
};

// With a null state, any text may follow.
const Hint& hint_at(Store& store, States& states, Node* state);

}  // namespace core::drafts
