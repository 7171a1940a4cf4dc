// One request's place in its grammar. If a call throws, the matcher stays where it was.
#pragma once

#include <chrono>
#include <optional>

#include "matching/core.h"

namespace core {

// As a caller gives them: any integer may stand for a draft.
using Ids = std::span<const std::int64_t>;

class Matcher {
 public:
  // `core` must outlive the matcher's last call.
  Matcher(Core& core, std::shared_ptr<const Grammar> grammar, std::shared_ptr<const TokenFilter> filter);

  [[nodiscard]] Matcher copy() const;
  [[nodiscard]] Matcher at_start() const { return {*core_, grammar_, filter_}; }

  // Moves past tokens up to the first that is refused, and says how many those were.
  std::size_t accept(Ids tokens);
  void rollback(std::size_t count);
  // Lets go of its states. If it is used again, it finds them from its tokens.
  void release() { track_->waypoints = std::vector<Track::Waypoint>(); }
  std::size_t count_allowed(Ids tokens);

  // Each of these two is valid until the next call to the core.
  Node* state();
  Row& row();

  // The row without the tokens after which no ending fits in `left` tokens. Empty if that bans none.
  // After any token that it allows, the row for one token less allows a token again.
  std::vector<std::uint32_t> row_within(std::int64_t left);
  // With the stop token. kEndless if no ending is short enough. `row_within` may know a shorter ending.
  std::uint32_t tokens_to_end();

  bool is_complete() { return state()->is_nullable(); }
  [[nodiscard]] bool has_ended() const { return stops_taken_ > 0; }
  [[nodiscard]] std::size_t depth() const { return track_->tokens.size() + stops_taken_; }
  // Both are without stop tokens.
  [[nodiscard]] Numbers tokens() const { return track_->tokens; }
  [[nodiscard]] std::vector<Token> tokens_from(std::size_t start) const;
  [[nodiscard]] const TokenFilter& filter() const { return *filter_; }

 private:
  class Detour;
  using Clock = std::chrono::steady_clock;

  bool accept_one(std::int64_t id);
  void note_time(Clock::time_point began);
  std::optional<Token> planned_token(std::int64_t left);

  Core* core_;
  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<const TokenFilter> filter_;
  std::shared_ptr<Track> track_;
  std::size_t stops_taken_ = 0;
  unsigned slow_masks_ = 0;
};

}  // namespace core
