// The one shape that terms, symbols and states have: a kind, some numbers, and other nodes as parts.
//
// Every node stands for a set of texts, and never changes its meaning. Nodes are interned (see store.h), so
// what is found out about one is written on it once and serves every request.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/byte_set.h"

namespace core {

// Each term and symbol of structured_output/language names its kind.
enum class Kind : std::uint8_t {
  // Terms: regular expressions over bytes.
  Text,    // numbers: its bytes
  Chars,   // numbers: how many continuation bytes are left, then ranges (see characters.h)
  Seq,     // parts: head, tail. With no parts it is the empty text.
  Alt,     // parts: options. With no parts it has no text at all.
  Repeat,  // numbers: low, high; parts: item
  Both,    // parts: a term to exclude, then the terms to intersect
  // Symbols: what a stack is made of, beside terms.
  Then,     // parts: top, rest. This is a stack.
  Either,   // parts: options. This is a set of stacks.
  Loop,     // numbers: low, high; parts: body
  Rule,     // numbers: the entry of its body; parts: source
  Members,  // What is left of an object (see objects.h).
  Mark,     // numbers: a label. It matches the empty text, and shows where a rule begins or ends.
  Tokens,   // numbers: 1 if it is negated, then sorted ids. It matches one whole token, whatever its bytes.
  // The rest never stand in a stack and in a grammar both.
  Part,    // In a grammar: another grammar, used as a rule.
  Keys,    // In a stack: some keys of an object, of which the first bytes are read.
  Source,  // A grammar, as the part of its rules and objects.
};

inline constexpr std::uint32_t kEndless = UINT32_MAX;  // As a count or a length.
inline constexpr std::uint32_t kLongest = 1U << 30;    // A finite least length stops growing here.

inline std::uint32_t capped(std::uint64_t length) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(length, kLongest));
}

// What is left of a count after one round.
inline std::uint32_t one_less(std::uint32_t count) {
  return count == 0 || count == kEndless ? count : count - 1;
}

struct Node;
struct Expansion;
struct Row;
struct Source;

using Numbers = std::span<const std::uint32_t>;
using Parts = std::span<Node* const>;

struct TermFacts {
  ByteSet first;                 // No text starts with another byte.
  ByteSet cuts;                  // Bytes from one cut up to the next have the same derivative.
  Node** derivatives{};          // One for each cut, found when first needed.
  Node* uncounted{};             // See widening.h.
  std::uint32_t longest{};       // In characters. No text is longer.
  std::uint32_t found_length{};  // See liveness.h. It is 0 until it is known.
  std::int8_t letters = -1;      // See scans.cpp. It is negative until it is known.
  bool is_plain = true;          // It holds no Both, so it has a text unless it is `nothing`.
  bool has_far_count = false;    // It holds an upper bound that no token can reach.
  bool excludes_words = false;
};

struct Node {
  Kind kind{};
  std::uint32_t serial{};  // Parts come before the nodes that hold them.
  // In characters, of which a begun one counts whole. It is 0 exactly if the empty text fits. Otherwise it
  // is an estimate where intersections or keys are involved.
  std::uint32_t shortest{};
  std::uint32_t
      call{};  // Scratch for `Expander`, as are the two stamps. For a Source, its place in the store.
  std::uint64_t call_stamp{};
  std::uint64_t visit_stamp{};
  Numbers numbers;
  Parts parts;
  Node* first_holder{};    // The first node that has this as its newest part.
  TermFacts* term{};       // Null unless it is a term.
  Expansion* expansion{};  // Null until it is used as a state.
  Row* first_row{};        // Most states have one row only, and that stays out of the table of rows.

  [[nodiscard]] bool is_nullable() const { return shortest == 0; }
  // Of a term that is known to be alive: some text has no more characters than this.
  [[nodiscard]] std::uint32_t ample_length() const { return std::max(shortest, term->found_length); }
  [[nodiscard]] std::uint32_t low() const { return numbers[0]; }
  [[nodiscard]] std::uint32_t high() const { return numbers[1]; }
};

}  // namespace core
