// What a request may write while it reasons, and how its answer then begins.
#include <nanobind/stl/vector.h>

#include "step/trail.h"

namespace core::step {
namespace {

constexpr std::int64_t kNever = INT64_MAX;
constexpr std::size_t kMaxThinkingRows = 32;

}  // namespace

// For a token that the row allows. False if it is no part of the reasoning: the answer has then begun before
// it, unless the grammar refuses that.
bool Trail::reason_with(Token token) {
  const Phase& phase = *last().phase;
  if (phase.is_thinking && must_answer(phase.closing_length)) last().is_steered = true;
  if (rules_->is_stop(token) && phase.is_thinking) {
    last().phase = nullptr;
    last().has_ended = true;
    last().has_no_answer = true;
    return true;
  }
  if (rules_->is_stop(token)) {
    enter(phase.skip);
    return false;
  }
  const Edge edge = edge_of(token);
  if (edge.phase == nullptr) return enter(*edge.boundary) && !edge.boundary->takes_token;
  last().phase = edge.phase;
  last().thought = phase.is_thinking ? last().thought + 1 : 0;
  return true;
}

// The last position is the one that is being made for `token`.
Edge Trail::edge_of(Token token) {
  const Phase& phase = *last().phase;
  if (const auto known = phase.edges.find(token); known != phase.edges.end()) return known->second;
  // The gate has the request's own tokens, and is told of the drafts that follow them.
  const std::int64_t appended =
      std::min(length(), static_cast<std::int64_t>(nb::len(nb::object(gate.attr("tokens")))));
  const std::size_t count = std::min(static_cast<std::size_t>(length() - appended) + 1, size());
  std::vector<Token> drafted;
  for (const Position& position : std::span(positions_).last(count)) drafted.push_back(position.token);
  return nb::cast<Edge>(gate.attr("follow")(phase.number, appended, drafted));
}

// Begins the answer at the last position. If the grammar refuses that, the position stays in its reasoning.
bool Trail::enter(const Boundary& boundary) {
  if (boundary.has_gap && allowances_.gap && last().depth == 0) {
    last().gap_room =
        static_cast<std::int32_t>(std::max<std::int64_t>(*allowances_.gap - boundary.blanks, 0));
    last().gap_has_opener = false;
    gap_openers_ = boundary.gap_openers;
  }
  const std::uint32_t answered = last().answered;
  for (const Token token : boundary.carried) {
    // A stop token that was not sampled must not end the request.
    if (rules_->is_stop(token) || !give_to_answer(token)) return false;
  }
  last().answered = answered;
  last().phase = nullptr;
  last().last_of_reasoning = static_cast<std::int32_t>(length() - (boundary.takes_token ? 1 : 0));
  return true;
}

bool Trail::skip_reasoning() {
  const Phase* phase = last().phase;
  Detour detour(*this);
  add_position(kNoToken);
  return detour.stay_if(phase != nullptr && !phase->is_thinking && enter(phase->skip));
}

bool Trail::begin_answer_before(Token token) {
  const Phase& phase = *last().phase;
  Detour detour(*this);
  add_position(token);
  if (token >= rules_->width || !allows(reasoning_row(), token)) {
    // A model that skips its reasoning is refused by the grammar, not here.
    if (phase.is_thinking || !enter(phase.skip)) return false;
  } else if (reason_with(token) || last().phase != nullptr) {
    return false;
  }
  last().token = kNoToken;
  last().is_for_next_token = true;
  return detour.stay_if(true);
}

nb::bytes Trail::reasoning_row() {
  const Phase& phase = *last().phase;
  if (!phase.is_thinking) return undecided_row(phase);
  if ((allowances_.thinking && last().thought >= *allowances_.thinking) ||
      must_answer(phase.closing_length)) {
    return rules_->edited(nb::bytes(""), [&](Bits bits) {
      if (phase.closer != kNoToken) set_bit(bits, phase.closer);
    });
  }
  if (phase.enders.empty()) return rules_->everything;
  if (last().depth > 0) return thinking_row(phase, left()).row;
  auto known = thinking_rows_.find(&phase);
  if (known == thinking_rows_.end()) {
    ThinkingRow row = thinking_row(phase, kNever);
    if (thinking_rows_.size() == kMaxThinkingRows) thinking_rows_.clear();
    known = thinking_rows_.emplace(&phase, std::move(row)).first;
  }
  return known->second.most_needed < left() ? known->second.row : thinking_row(phase, left()).row;
}

// Everything but the tokens that would begin an answer which is refused, or does not end within `room`.
Trail::ThinkingRow Trail::thinking_row(const Phase& phase, std::int64_t room) {
  std::vector<Token> banned;
  std::int64_t most_needed = 0;
  for (const Ender& ender : phase.enders) {
    const std::int64_t needed = needed_after(ender);
    if (needed < room) {
      most_needed = std::max(most_needed, needed);
    } else {
      banned.push_back(ender.token);
    }
  }
  const auto ban = [&](Bits bits) {
    std::ranges::for_each(banned, [&](Token token) { clear_bit(bits, token); });
  };
  return {.row = banned.empty() ? rules_->everything : rules_->edited(rules_->every_token, ban),
          .most_needed = most_needed};
}

// The answer's first tokens, and those of a start marker.
nb::bytes Trail::undecided_row(const Phase& phase) {
  nb::bytes answers("");
  {
    const Detour detour(*this);
    if (skip_reasoning()) answers = row();
  }
  std::vector<Token> banned;
  for (const Ender& ender : phase.enders) {
    if (needed_after(ender) >= left()) banned.push_back(ender.token);
  }
  // A start marker that is begun must be finished, unless the answer can go on from there.
  const bool has_choice = answers.size() > 0 || phase.skip.carried.empty();
  const bool is_hurried = has_choice && must_answer(phase.opening_length + phase.closing_length);
  if (answers.is(rules_->everything) && banned.empty()) return answers;
  return rules_->edited(answers, [&](Bits bits) {
    if (!is_hurried) std::ranges::for_each(phase.openers, [&](Token token) { set_bit(bits, token); });
    std::ranges::for_each(banned, [&](Token token) { clear_bit(bits, token); });
  });
}

// How many tokens must follow `ender`, as far as a budget cares. kNever if the grammar refuses it.
std::int64_t Trail::needed_after(const Ender& ender) {
  const Detour detour(*this);
  add_position(ender.token);
  if (!enter(ender.boundary) || (ender.boundary.takes_token && !give_to_answer(ender.token))) return kNever;
  return allowances_.last_length ? walker().tokens_to_end() : 0;
}

// Whether the budget has room only for the markers and an answer.
bool Trail::must_answer(std::int64_t marker_length) {
  if (!allowances_.last_length || marker_length == 0) return false;
  return left() - marker_length - walker().tokens_to_end() <= allowances_.reserve;
}

}  // namespace core::step
