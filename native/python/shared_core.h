// The core as Python's threads share it: with its lock, and with rows as `bytes`.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "matching/matcher.h"
#include "python/turn.h"

namespace core::python {

namespace nb = nanobind;

class SharedCore {
 public:
  SharedCore(Vocabulary vocabulary, std::size_t max_bytes, std::uint64_t max_work, double mask_seconds)
      : core(std::move(vocabulary), max_bytes, max_work, mask_seconds) {}

  Turn turn() { return {mutex_, core.work}; }

  void trim();
  // After this it keeps nothing between steps.
  void close();

  // A row that allows nothing is b"".
  nb::bytes row(Matcher& matcher);
  // None if the budget bans no token.
  nb::object row_within(Matcher& matcher, std::int64_t left);

  Core core;

 private:
  nb::bytes packed(Turn& turn, Row& row, const TokenFilter& filter);
  void drop_old_rows(Turn& turn);

  std::mutex mutex_;
  std::vector<nb::object> packed_;  // By the row's number, in the cache of `generation_`.
  std::uint64_t generation_ = 0;
};

// As with a grammar, Python owns only this holder.
struct SharedFilter {
  std::shared_ptr<const TokenFilter> filter;
};

// A matcher that keeps its core alive.
struct SharedMatcher {
  std::shared_ptr<SharedCore> shared;
  Matcher matcher;
};

}  // namespace core::python
