// A hash table of pointers that only grows. Its memory is flat, so that it can be counted and freed at once.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "arena.h"

namespace core {

inline std::uint64_t pair_key(std::uint32_t high, std::uint32_t low) {
  return (std::uint64_t{high} << 32) | low;
}

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

template <class T>
class Table {
 public:
  explicit Table(Arena& arena) : arena_(arena), slots_(kFirstSize) { arena_.charge(bytes()); }
  ~Table() { arena_.refund(bytes()); }
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  // For a key that is a hash: `matches` tells the values with that key apart.
  template <class Matches>
  [[nodiscard]] T* find(std::uint64_t key, Matches matches) const {
    for (std::size_t at = home(key); slots_[at].value != nullptr; at = after(at)) {
      if (slots_[at].key == key && matches(*slots_[at].value)) return slots_[at].value;
    }
    return nullptr;
  }

  [[nodiscard]] T* find(std::uint64_t key) const {
    return find(key, [](const T&) { return true; });
  }

  T* add(std::uint64_t key, T* value) {
    if (2 * (used_ + 1) > slots_.size()) grow();
    place({key, value});
    ++used_;
    return value;
  }

 private:
  struct Slot {
    std::uint64_t key;
    T* value;
  };
  static constexpr std::size_t kFirstSize = 64;

  [[nodiscard]] std::size_t bytes() const { return slots_.size() * sizeof(Slot); }
  [[nodiscard]] std::size_t after(std::size_t at) const { return (at + 1) & (slots_.size() - 1); }
  // From the high bits, so that growing reads and writes the slots in order.
  [[nodiscard]] std::size_t home(std::uint64_t key) const {
    return (mixed(mixed(0, key), 0) >> 32) * slots_.size() >> 32;
  }

  void place(Slot slot) {
    std::size_t at = home(slot.key);
    while (slots_[at].value != nullptr) at = after(at);
    slots_[at] = slot;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    arena_.charge(bytes() / 2);
    for (const Slot& slot : old) {
      if (slot.value != nullptr) place(slot);
    }
  }

  Arena& arena_;
  std::vector<Slot> slots_;
  std::size_t used_ = 0;
};

}  // namespace core
