#include "step/trail.h"

namespace core::step {

Trail::Trail(std::unique_ptr<Walker> walker, std::shared_ptr<const TokenRules> rules, Allowances allowances,
             std::uint32_t length)
    : gate(nb::none()),
      walker_(std::move(walker)),
      rules_(std::move(rules)),
      allowances_(allowances),
      positions_(1) {
  last().length = length;
}

Trail Trail::fork() {
  Trail twin(walker().copy(), rules_, allowances_, 0);
  twin.positions_ = positions_;
  twin.gap_openers_ = gap_openers_;
  return twin;
}

// A cut leaves the walker where it is, so that it cannot fail. The walker follows when it is next used.
Walker& Trail::walker() {
  if (const std::size_t depth = walker_->depth(); depth > last().depth)
    walker_->rollback(depth - last().depth);
  return *walker_;
}

Position& Trail::add_position(Token token) {
  positions_.push_back(last());
  last().token = token;
  last().is_for_next_token = false;
  return last();
}

bool Trail::push(Token token) {
  Detour detour(*this);
  add_position(token);
  const bool is_taken = take(token);
  ++last().length;
  return detour.stay_if(is_taken);
}

bool Trail::push_to_answer(Token token) {
  Detour detour(*this);
  ++add_position(token).length;
  return detour.stay_if(last().has_ended ? rules_->is_stop(token) : give_to_answer(token));
}

// Changes the last position into the one after `token`.
bool Trail::take(Token token) {
  if (last().has_ended) return rules_->is_stop(token);
  if (last().phase != nullptr) {
    if (token >= rules_->width || !allows(reasoning_row(), token)) return false;
    if (reason_with(token)) return true;
    if (last().phase != nullptr) return false;
  }
  if (const std::optional<nb::bytes> narrowed = narrowed_row()) {
    if (!allows(*narrowed, token)) return false;
    last().is_steered = true;
  }
  return give_to_answer(token);
}

bool Trail::give_to_answer(Token token) {
  if (walker().accept(token)) {
    ++last().depth;
    last().gap_room = -1;
    last().has_ended = rules_->is_stop(token);
  } else if (last().gap_room < 0 || !give_to_gap(token)) {
    return false;
  }
  ++last().answered;
  return true;
}

nb::bytes Trail::row() {
  if (last().has_ended) return rules_->only_stops;
  if (last().phase != nullptr) return reasoning_row();
  std::optional<nb::bytes> narrowed = narrowed_row();
  return narrowed ? std::move(*narrowed) : answer_row();
}

nb::bytes Trail::answer_row() {
  nb::bytes row = walker().row();
  return last().gap_room < 0 ? row : with_gap(row, true);
}

// The answer's row, if the budget bans any of its tokens.
std::optional<nb::bytes> Trail::narrowed_row() {
  if (!allowances_.last_length) return std::nullopt;
  std::optional<nb::bytes> narrowed = walker().row_within(left());
  if (last().gap_room < 0) return narrowed;
  const bool takes_blanks = walker().tokens_to_end() < left();
  if (!narrowed && takes_blanks) return std::nullopt;
  nb::bytes row = with_gap(narrowed ? *narrowed : walker().row(), takes_blanks);
  return row.equal(answer_row()) ? std::nullopt : std::optional(std::move(row));
}

bool Trail::is_out_of_budget() {
  if (last().phase != nullptr || last().has_ended) return false;
  const std::optional<nb::bytes> narrowed = narrowed_row();
  return narrowed && narrowed->size() == 0 && walker().tokens_to_end() > left();
}

void Trail::jump_to(std::uint32_t length) { add_position(kNoToken).length = length; }

}  // namespace core::step
