// Bounds what one token may cost, by a count and not by a clock.
//
// A unit is about one visit to a node of the vocabulary's trie. Memory is charged too, so the count also
// bounds what one token can allocate.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>

namespace core {

// Nothing is left half-made when this is thrown, so only the request that asked is affected.
class LimitError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Unlike the others, it is no fault of one token.
class SlowMasksError : public LimitError {
 public:
  using LimitError::LimitError;
};

class Work {
 public:
  explicit Work(std::uint64_t limit) : limit_(limit) {}

  // Called now and then during long work, so that the caller can let other threads run.
  std::function<void()> on_long_call;

  void start_call() {
    next_notice_ = spent_ + kLongCall;
    next_check_ = 0;
  }
  void start_token() {
    token_start_ = spent_;
    next_check_ = 0;
  }
  // For the core's own housekeeping, which no request should fail for.
  void start_unlimited() { token_start_ = UINT64_MAX; }

  void spend(std::uint64_t units) {
    spent_ += units;
    if (spent_ >= next_check_) [[unlikely]]
      check();
  }

  [[nodiscard]] std::uint64_t spent_on_token() const {
    return spent_ > token_start_ ? spent_ - token_start_ : 0;
  }

  // One level of recursion. Every function that recurses over a grammar holds one.
  class Level {
   public:
    explicit Level(Work& work) : work_(work) {
      work.spend(2);
      if (work.depth_ >= kMaxDepth) refuse_depth();
      ++work.depth_;
    }
    ~Level() { --work_.depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    Work& work_;
  };

 private:
  static constexpr std::uint64_t kLongCall = 400'000;
  // A walk down the trie takes a level for each byte, and a token may have a thousand.
  static constexpr unsigned kMaxDepth = 2'000;

  // These are out of line, so that what is called everywhere stays small.
  void check();
  [[noreturn]] static void refuse_depth();

  std::uint64_t limit_;
  std::uint64_t next_check_ = 0;  // Before this, neither a notice nor the limit is due.
  std::uint64_t spent_ = 0;
  std::uint64_t token_start_ = 0;
  std::uint64_t next_notice_ = kLongCall;
  unsigned depth_ = 0;
};

}  // namespace core
