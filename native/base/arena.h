// Memory that is counted as it is handed out, and freed all at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "base/work.h"

namespace core {

class Arena {
 public:
  explicit Arena(Work& work) : work_(work) {}

  template <class T>
  std::span<T> array(std::size_t count) {
    T* items = allocate<T>(count);
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  template <std::ranges::sized_range Range, class T = std::ranges::range_value_t<Range>>
  std::span<T> copy(const Range& source) {
    T* items = allocate<T>(std::size(source));
    std::uninitialized_copy(std::begin(source), std::end(source), items);
    return {items, std::size(source)};
  }

  template <class T>
  T* make(const T& value = {}) {
    return std::construct_at(allocate<T>(1), value);
  }

  // Counts memory that is held elsewhere, for as long as this arena lives.
  void charge(std::size_t bytes) { bytes_ += bytes; }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
#ifdef CORE_SANITIZED
  static constexpr std::size_t kBlockBytes = 0;  // A block for each object, so that overruns are seen.
#else
  static constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
#endif
  static constexpr std::size_t kAlignment = 8;

  template <class T>
  T* allocate(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    const std::size_t size = ((count * sizeof(T)) + kAlignment - 1) / kAlignment * kAlignment;
    work_.spend(size / 2);
    bytes_ += size;
    if (size > kBlockBytes / 4) return reinterpret_cast<T*>(new_block(size).data());
    if (size > free_.size()) {
      bytes_ += free_.size();
      free_ = new_block(kBlockBytes);
    }
    std::byte* start = free_.data();
    free_ = free_.subspan(size);
    return reinterpret_cast<T*>(start);
  }

  std::span<std::byte> new_block(std::size_t size) {
    return {blocks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get(), size};
  }

  Work& work_;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::span<std::byte> free_;
  std::size_t bytes_ = 0;
};

}  // namespace core
