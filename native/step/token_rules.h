// What a request's stop tokens and allowed ids mean for its rows. Equal requests share these.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "masks/token_filter.h"

namespace core::step {

namespace nb = nanobind;

// Stands for any integer that is no token, such as the -1 that pads a draft.
inline constexpr Token kNoToken = UINT32_MAX;

inline Token token_of(std::int64_t id) { return id < 0 || id > kNoToken ? kNoToken : static_cast<Token>(id); }

// A token that is whitespace and then at most one other token, as ` {"` is.
struct Indent {
  Token token;
  std::uint32_t width;  // Of the whitespace.
  Token rest;           // kNoToken if nothing follows.
};

struct Indents {
  std::vector<Indent> by_token;
};

inline Numbers bits_of(const nb::bytes& row) {
  return {static_cast<const std::uint32_t*>(row.data()), row.size() / sizeof(std::uint32_t)};
}

inline bool allows(const nb::bytes& row, Token token) {
  return token / 32 < bits_of(row).size() && has_bit(bits_of(row), token);
}

struct TokenRules {
  std::shared_ptr<const TokenFilter> filter;
  std::shared_ptr<const Indents> indents;
  std::size_t width;  // Of the logits.
  nb::bytes allowed;
  nb::bytes only_stops;
  nb::bytes everything;   // The row of a request that nothing constrains.
  nb::bytes every_token;  // Where any token is banned, so are the ids past the tokenizer's.

  [[nodiscard]] bool is_stop(Token token) const {
    return std::ranges::find(filter->stops, token) != filter->stops.end();
  }

  // A copy of `row` that `edit` has changed. A row that allows nothing is b"", before and after.
  template <class Edit>
  [[nodiscard]] nb::bytes edited(const nb::bytes& row, const Edit& edit) const {
    std::vector<std::uint32_t> bits(filter->text.size());
    std::ranges::copy(bits_of(row), bits.begin());
    edit(Bits(bits));
    const bool allows_any = std::ranges::any_of(bits, [](std::uint32_t word) { return word != 0; });
    return nb::bytes(static_cast<const void*>(bits.data()), allows_any ? everything.size() : 0);
  }
};

}  // namespace core::step
