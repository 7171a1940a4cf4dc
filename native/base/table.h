// A hash table of pointers that only grows. Its memory is flat, so that it can be counted and freed at once.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/arena.h"

namespace core {

inline std::uint64_t pair_key(std::uint32_t high, std::uint32_t low) {
  return (std::uint64_t{high} << 32) | low;
}

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

// It is made of shards that grow one at a time, so that no call has to move all of a large table.
template <class T>
class Table {
 public:
  explicit Table(Arena& arena) : arena_(arena) {}

  // For a key that is a hash: `matches` tells the values with that key apart.
  template <class Matches>
  [[nodiscard]] T* find(std::uint64_t key, Matches matches) const {
    const Shard& shard = shards_[spread(key) % kShards];
    if (shard.slots.empty()) return nullptr;
    for (std::size_t at = shard.home(key); shard.slots[at].value != nullptr; at = shard.after(at)) {
      if (shard.slots[at].key == key && matches(*shard.slots[at].value)) return shard.slots[at].value;
    }
    return nullptr;
  }

  [[nodiscard]] T* find(std::uint64_t key) const {
    return find(key, [](const T&) { return true; });
  }

  T* add(std::uint64_t key, T* value) {
    const std::size_t index = spread(key) % kShards;
    Shard& shard = shards_[index];
    // From three eighths to three quarters full, so that the shards do not all grow at once.
    if (8 * kShards * (shard.used + 1) > 3 * (kShards + index) * shard.slots.size()) grow(shard);
    shard.place({key, value});
    ++shard.used;
    return value;
  }

 private:
  struct Slot {
    std::uint64_t key;
    T* value;
  };
  struct Shard {
    std::vector<Slot> slots;
    std::size_t used = 0;

    // From the high bits, so that growing reads and writes the slots in order.
    [[nodiscard]] std::size_t home(std::uint64_t key) const {
      return (spread(key) >> 32) * slots.size() >> 32;
    }
    [[nodiscard]] std::size_t after(std::size_t at) const { return (at + 1) & (slots.size() - 1); }

    void place(Slot slot) {
      std::size_t at = home(slot.key);
      while (slots[at].value != nullptr) at = after(at);
      slots[at] = slot;
    }
  };
  static constexpr std::size_t kShards = 32;
  static constexpr std::size_t kFirstSize = 8;

  static std::uint64_t spread(std::uint64_t key) { return mixed(0, key ^ (key >> 31)); }

  void grow(Shard& shard) {
    const std::size_t size = std::max(2 * shard.slots.size(), kFirstSize);
    const std::vector<Slot> old = std::exchange(shard.slots, std::vector<Slot>(size));
    arena_.charge((size - old.size()) * sizeof(Slot));
    for (const Slot& slot : old) {
      if (slot.value != nullptr) shard.place(slot);
    }
  }

  Arena& arena_;
  std::array<Shard, kShards> shards_;
};

}  // namespace core
