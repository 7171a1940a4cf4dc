// A reasoner as a table. Python fills it as tokens are met, and so stays the reasoner's one definition.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "step/token_rules.h"

namespace core::step {

// How an answer begins: with `carried`, then with the latest token if `takes_token`.
struct Boundary {
  std::vector<Token> carried;
  bool takes_token = false;
  // After an end marker, blank lines may stand before the answer, and once one of `gap_openers`.
  bool has_gap = false;
  std::uint32_t blanks = 0;  // Those that the marker's own token has used up.
  std::vector<Token> gap_openers;
};

// A token that would begin an answer, and so is allowed only if the grammar can begin that way.
struct Ender {
  Token token;
  Boundary boundary;
};

struct Phase;

// Where a token leads: to a phase, or else to the answer.
struct Edge {
  const Phase* phase = nullptr;
  std::shared_ptr<const Boundary> boundary;
};

// How far the reasoning is, apart from its length.
struct Phase {
  std::size_t number;  // Python's name for it.
  bool is_thinking;    // If not, the model may still either open a block or begin the answer.
  std::vector<Ender> enders;

  // While it is not thinking:
  std::vector<Token> openers;  // These go on with a start marker.
  Boundary skip;               // What looked like part of that marker was the answer.

  // For a budget. A reasoner whose markers are unknown cannot be made to end, and has 0 here.
  Token closer;  // The next token on the way to the end marker.
  std::int64_t closing_length;
  std::int64_t opening_length;

  std::unordered_map<Token, Edge> edges;
};

}  // namespace core::step
