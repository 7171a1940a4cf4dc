#include "terms/characters.h"

#include <array>

namespace core {
namespace {

constexpr unsigned kBitsPerByte = 6;

// One form that the next byte can take: `prefix`, and the top bits of a value from `low` to `high`.
struct Form {
  std::uint32_t prefix;
  std::uint32_t low;
  std::uint32_t high;
  std::uint32_t bytes_after;

  [[nodiscard]] unsigned shift() const { return kBitsPerByte * bytes_after; }
  [[nodiscard]] std::uint32_t byte_of(std::uint32_t value) const { return prefix | (value >> shift()); }
};

constexpr std::array<Form, 4> kFirstBytes{
    {{0x00, 0, 0x7F, 0}, {0xC0, 0x80, 0x7FF, 1}, {0xE0, 0x800, 0xFFFF, 2}, {0xF0, 0x10000, 0x10FFFF, 3}}};
constexpr std::array<Form, 3> kLaterBytes{{{0x80, 0, 0x3F, 0}, {0x80, 0, 0xFFF, 1}, {0x80, 0, 0x3FFFF, 2}}};

// Calls `visit(form, low, high)` for each piece of a range that has one form.
template <class Visit>
void for_each_piece(Numbers numbers, Visit visit) {
  const auto forms = numbers[0] == 0 ? std::span<const Form>(kFirstBytes)
                                     : std::span<const Form>(kLaterBytes).subspan(numbers[0] - 1, 1);
  for (std::size_t at = 1; at < numbers.size(); at += 2) {
    for (const Form& form : forms) {
      const std::uint32_t low = std::max(numbers[at], form.low);
      const std::uint32_t high = std::min(numbers[at + 1], form.high);
      if (low <= high) visit(form, low, high);
    }
  }
}

}  // namespace

void describe_characters(Numbers numbers, TermFacts& facts) {
  for_each_piece(numbers, [&](const Form& form, std::uint32_t low, std::uint32_t high) {
    const std::uint32_t first = form.byte_of(low);
    const std::uint32_t last = form.byte_of(high);
    facts.first.add_range(first, last);
    // A piece may cover only some of what follows its first and last bytes.
    const std::uint32_t later_bits = (1U << form.shift()) - 1;
    facts.cuts.add_range(first, (low & later_bits) == 0 ? first : first + 1);
    facts.cuts.add_range((high & later_bits) == later_bits ? last + 1 : last, last + 1);
  });
}

std::vector<std::uint32_t> characters_after(Numbers numbers, Byte byte) {
  std::vector<std::uint32_t> rest;
  for_each_piece(numbers, [&](const Form& form, std::uint32_t low, std::uint32_t high) {
    if (form.bytes_after == 0 || byte < form.byte_of(low) || byte > form.byte_of(high)) return;
    const std::uint32_t base = (byte - form.prefix) << form.shift();
    if (rest.empty()) rest.push_back(form.bytes_after);
    rest.push_back(std::max(low, base) - base);
    rest.push_back(std::min(high - base, (1U << form.shift()) - 1));
  });
  return rest;
}

std::vector<Byte> example_character(Numbers numbers) {
  std::vector<Byte> bytes;
  for (std::vector<std::uint32_t> rest(numbers.begin(), numbers.end()); !rest.empty();
       rest = characters_after(rest, bytes.back())) {
    TermFacts facts;
    describe_characters(rest, facts);
    constexpr std::array<Byte, 4> kReadable{'a', '0', 'A', ' '};
    const auto take = [&](Byte byte) {
      if (facts.first.has(byte)) bytes.push_back(byte);
      return facts.first.has(byte);
    };
    if (!std::ranges::any_of(kReadable, take)) facts.first.any_of(take);
  }
  return bytes;
}

std::optional<std::size_t> count_within(Numbers numbers, std::string_view bytes) {
  std::size_t count = 0;
  std::vector<std::uint32_t> begun;
  for (const char each : bytes) {
    const Numbers left = begun.empty() ? numbers : Numbers(begun);
    const auto byte = static_cast<Byte>(each);
    bool fits = false;
    for_each_piece(left, [&](const Form& form, std::uint32_t low, std::uint32_t high) {
      fits |= byte >= form.byte_of(low) && byte <= form.byte_of(high);
    });
    if (!fits) return std::nullopt;
    begun = byte < 0x80 ? std::vector<std::uint32_t>() : characters_after(left, byte);
    count += begun.empty() ? 1U : 0U;
  }
  return begun.empty() ? std::optional(count) : std::nullopt;
}

}  // namespace core
