// Everything that the requests on one vocabulary share, within one bound on its memory.
//
// Nothing is freed piece by piece. At the bound a new cache takes the place of the old, and the states that
// requests stand at are copied into it. All else is found again when it is needed, so no row changes.
//
// It is not thread-safe: python/turn.h has the lock.
#pragma once

#include <memory>
#include <vector>

#include "budgets/budgets.h"

namespace core {

struct Cache {
  Cache(Work& work, const Vocabulary& vocabulary)
      : store(work, vocabulary.reach()),
        states(store),
        rows(store, vocabulary, states),
        budgets(store, vocabulary, states, rows) {}

  Store store;
  States states;
  Rows rows;
  Budgets budgets;
};

// The way that one request has come.
struct Track {
  struct Waypoint {
    std::size_t depth;  // How many tokens lead here.
    Node* state;
  };

  std::vector<Token> tokens;
  std::vector<Waypoint>
      waypoints;  // By depth. A state that is not here is found again from the one before it.
};

class Core {
 public:
  Core(Vocabulary tokens, std::size_t max_bytes, std::uint64_t max_work, double slow_seconds);

  Cache& cache() { return *cache_; }
  // Counts the caches so far. A node or a row is valid only while this stays the same.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  // Without what was copied for the requests themselves.
  [[nodiscard]] std::size_t cached_bytes() const { return cache_->store.arena.bytes() - kept_bytes_; }

  std::shared_ptr<Track> new_track(const Track& like);

  // Call it when no node is held but by tracks. It may start a new cache.
  void start_token();
  // Within a step, a very small bound is passed for a while. This keeps it exactly.
  void trim();
  void set_max_bytes(std::size_t max_bytes) { max_bytes_ = max_bytes; }

  const Vocabulary vocabulary;
  const double mask_seconds;
  Work work;
  std::uint64_t rows_built = 0;

 private:
  void renew();

  std::size_t max_bytes_;
  std::unique_ptr<Cache> cache_;
  std::size_t kept_bytes_;
  std::uint64_t generation_ = 0;
  // Weak, so that dropping a request needs no lock.
  std::vector<std::weak_ptr<Track>> tracks_;
  std::size_t tracks_after_sweep_ = 0;
};

}  // namespace core
