// The way that one request has come: a position for each of its tokens.
//
// There are two rules. `push` adds the position after a token, and `row` says which tokens `push` would
// take. All else is made of them:
//
//   a draft      push its tokens, and cut them off again
//   an advance   push the tokens that were appended
//   a rollback   cut
//   a fork       copy
//
// A position is in one of four stages. Each leads only to a later one, and any but the last may be skipped:
//
//   reasoning   `phase` is set. Rows are nearly free.
//   gap         After an end marker. Blank lines may stand before the answer.
//   answer      The grammar decides, and a token budget narrows its rows.
//   ended       After a stop token. Only stop tokens follow.
#pragma once

#include <optional>
#include <unordered_map>

#include "step/phase.h"
#include "step/walker.h"

namespace core::step {

struct Position {
  const Phase* phase = nullptr;
  Token token = kNoToken;      // The one that led here. A position with none marks an event between tokens.
  std::uint32_t length = 0;    // How many tokens the request has here, with its prompt.
  std::uint32_t depth = 0;     // How many the walker has taken.
  std::uint32_t answered = 0;  // How many have gone to the gap or the answer.
  std::uint32_t thought = 0;
  std::uint64_t gate = 0;      // The number of the reasoner that `phase` is from, or 0 for none.
  std::int32_t gap_room = -1;  // How much whitespace may still come. Negative outside a gap.
  std::optional<std::int32_t> last_of_reasoning;  // The index of that token.
  std::optional<bool> reasoning_ended;
  bool gap_has_opener = false;
  bool has_ended = false;
  bool has_no_answer = false;  // It ended while it was reasoning.
  bool is_steered = false;
  bool is_for_next_token = false;  // An event that the next token has caused, and that goes when it goes.
};

struct Allowances {
  std::optional<std::int64_t> last_length;  // The most tokens that the request may have, with its prompt.
  std::int64_t reserve = 0;                 // What reasoning must leave for the answer's content.
  std::optional<std::int64_t> thinking;
  std::optional<std::int64_t> gap;  // The most whitespace there.
};

class Trail {
 public:
  Trail(std::unique_ptr<Walker> walker, std::shared_ptr<const TokenRules> rules, Allowances allowances,
        std::uint32_t length);
  // Its `gate` must be set again.
  Trail fork();

  // Cuts off what was pushed while it lived, unless it is told to stay.
  class Detour {
   public:
    explicit Detour(Trail& trail) : trail_(trail), size_(trail.size()) {}
    ~Detour() { trail_.cut(size_); }
    Detour(const Detour&) = delete;
    Detour& operator=(const Detour&) = delete;

    bool stay_if(bool is_wanted) {
      if (is_wanted) size_ = trail_.size();
      return is_wanted;
    }

   private:
    Trail& trail_;
    std::size_t size_;
  };

  // If either refuses the token or throws, nothing has changed.
  bool push(Token token);
  // As `push`, but neither the reasoning nor the budget has a say.
  bool push_to_answer(Token token);

  nb::bytes row();
  // The row of `push_to_answer`.
  nb::bytes answer_row();

  // Each adds a position with no token, if the answer can begin here.
  bool skip_reasoning();
  bool begin_answer_before(Token token);
  // Adds one at which the request has `length` tokens.
  void jump_to(std::uint32_t length);

  // Whether the budget has no room left for any ending.
  bool is_out_of_budget();

  [[nodiscard]] std::size_t size() const { return positions_.size(); }
  [[nodiscard]] const Position& at(std::size_t index) const { return positions_[index]; }
  Position& last() { return positions_.back(); }
  void cut(std::size_t size) {
    if (size < positions_.size()) positions_.resize(size);
  }

  // From here on, the last position counts as having `length` tokens. A row counts every token that was
  // appended, whether or not it was pushed, and the lower layer pushes tokens that were never appended.
  void count_from(std::size_t length) { shift_ = static_cast<std::int64_t>(length) - last().length; }

  // It stands at the last position.
  Walker& walker();
  [[nodiscard]] const TokenRules& rules() const { return *rules_; }

  // The request's reasoner. See `Gate` in step/gate.py.
  nb::object gate;

 private:
  struct ThinkingRow {
    nb::bytes row;
    std::int64_t most_needed;  // By the ending after any of its enders.
  };

  Position& add_position(Token token);
  std::int64_t length() { return last().length + shift_; }
  // With no budget, nothing ever fails to fit.
  std::int64_t left() { return allowances_.last_length ? *allowances_.last_length - length() : INT64_MAX; }

  bool take(Token token);
  bool give_to_answer(Token token);
  std::optional<nb::bytes> narrowed_row();

  // gap.cpp
  bool give_to_gap(Token token);
  nb::bytes with_gap(const nb::bytes& starts, bool takes_blanks);

  // reasoning.cpp
  bool reason_with(Token token);
  Edge edge_of(Token token);
  bool enter(const Boundary& boundary);
  nb::bytes reasoning_row();
  nb::bytes undecided_row(const Phase& phase);
  ThinkingRow thinking_row(const Phase& phase, std::int64_t room);
  std::int64_t needed_after(const Ender& ender);
  bool must_answer(std::int64_t marker_length);

  std::unique_ptr<Walker> walker_;
  std::shared_ptr<const TokenRules> rules_;
  Allowances allowances_;
  std::vector<Position> positions_;
  std::int64_t shift_ = 0;
  std::vector<Token> gap_openers_;
  std::unordered_map<const Phase*, ThinkingRow> thinking_rows_;
};

}  // namespace core::step
