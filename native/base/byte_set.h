// A set of byte values.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace core {

using Byte = std::uint8_t;

class ByteSet {
 public:
  [[nodiscard]] bool has(Byte byte) const { return ((words_[byte / 64] >> (byte % 64)) & 1) != 0; }

  void add(Byte byte) { words_[byte / 64] |= std::uint64_t{1} << (byte % 64); }

  void add_range(unsigned low, unsigned high) {
    for (unsigned byte = low; byte <= high; ++byte) add(static_cast<Byte>(byte));
  }

  ByteSet& operator|=(const ByteSet& other) {
    for (unsigned word = 0; word < words_.size(); ++word) words_[word] |= other.words_[word];
    return *this;
  }

  ByteSet operator&(ByteSet other) const {
    for (unsigned word = 0; word < words_.size(); ++word) other.words_[word] &= words_[word];
    return other;
  }

  [[nodiscard]] bool empty() const { return (words_[0] | words_[1] | words_[2] | words_[3]) == 0; }

  [[nodiscard]] unsigned size() const { return count_up_to(255); }

  // How many members are `byte` or less.
  [[nodiscard]] unsigned count_up_to(Byte byte) const {
    int count = std::popcount(words_[byte / 64] << (63 - (byte % 64)));
    for (unsigned word = 0; word < byte / 64U; ++word) count += std::popcount(words_[word]);
    return static_cast<unsigned>(count);
  }

  // Calls `visit` with each member, in order, until it returns true. Says whether it did.
  template <class Visit>
  bool any_of(Visit visit) const {
    for (unsigned word = 0; word < words_.size(); ++word) {
      for (std::uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        if (visit(static_cast<Byte>((64 * word) + static_cast<unsigned>(std::countr_zero(bits)))))
          return true;
      }
    }
    return false;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    any_of([&](Byte byte) {
      visit(byte);
      return false;
    });
  }

 private:
  std::array<std::uint64_t, 4> words_{};
};

}  // namespace core
