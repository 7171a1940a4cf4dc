// Guesses how a request's text goes on, a byte at a time.
//
// Each byte is put to a vote. The rules suggest one, with the whitespace that this output has used, and each
// echo votes for the byte that stands there. The winner's share of the votes is taken for its chance.
//
// Say that the prompt has "to San Jose, please", and the output `{"city": "San`. The rules would end the
// string, but the echo of "San" outvotes them with ` Jose`. At its comma, it votes to end the string too.
// From there on the rules lead to the next key.
#pragma once

#include <optional>

#include "drafts/hints.h"
#include "drafts/spacing.h"
#include "drafts/transcript.h"
#include "matching/core.h"

namespace core::drafts {

// What a guess needs to know of the answer so far, beside its text.
struct Habits {
  Spacing spacing;
  std::uint32_t value_length = 0;  // Of the string or number that is being written.

  // `hint` is that of the state before the byte.
  void note(const Hint& hint, Byte byte);
};

class Guess {
 public:
  struct Start {
    Node* state;  // Null where no rules apply.
    Habits habits;
    std::size_t prompt_end;  // Both are positions in the transcript.
    std::size_t latest_token;
  };

  // It writes at the end of `transcript`, and cuts that off again.
  Guess(Core& core, Transcript& transcript, const Start& start);
  ~Guess() { transcript_.cut(start_); }
  Guess(const Guess&) = delete;
  Guess& operator=(const Guess&) = delete;

  // Guesses as far as it must. None if it has no guess for that byte.
  std::optional<Byte> at(std::size_t index) {
    while (index >= chances_.size() && !has_ended_) has_ended_ = !add_byte();
    return index < chances_.size() ? std::optional(known(index)) : std::nullopt;
  }
  // For a byte that `at` has given.
  [[nodiscard]] Byte known(std::size_t index) const { return transcript_.at(start_ + index); }
  // That all bytes up to this one are right.
  [[nodiscard]] double chance_through(std::size_t index) const { return chances_[index]; }
  void end_before(std::size_t index);

 private:
  struct Vote {
    Byte byte;
    double weight;
  };

  bool add_byte();
  std::optional<Vote> elect();
  void vote_by_rules();
  void vote_by_nearby_values();
  void vote_by(const Echo& echo);
  void cast_for_lead(double weight);
  void cast(Byte byte, double weight);

  [[nodiscard]] double weight_of_lead() const;
  [[nodiscard]] double weight_of(const Echo& echo) const;
  [[nodiscard]] double chance_that_value_ends(const Echo& echo) const;
  [[nodiscard]] Byte on_the_way_to(Byte lead) const;
  [[nodiscard]] bool is_before_value() const {
    return hint_->room != Room::Listed && habits_.value_length == 0;
  }
  [[nodiscard]] bool is_copying_word() const;

  Core& core_;
  Transcript& transcript_;
  Node* state_;
  const Hint* hint_ = nullptr;  // Of that state.
  Habits habits_;
  std::size_t prompt_end_;
  std::size_t start_;
  Branch latest_token_;
  std::vector<Echo> echoes_;
  std::vector<Vote> votes_;
  std::vector<double> chances_;
  bool has_ended_ = false;
};

}  // namespace core::drafts
