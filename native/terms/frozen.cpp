#include "terms/frozen.h"

#include <stdexcept>
#include <string>

namespace core {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(std::string("malformed frozen rules: ") + what);
}

// Takes numbers off the front of a list.
class Reader {
 public:
  explicit Reader(Numbers numbers) : left_(numbers) {}

  Numbers take(std::size_t count) {
    require(count <= left_.size(), "an entry is cut short");
    const Numbers taken = left_.first(count);
    left_ = left_.subspan(count);
    return taken;
  }
  std::uint32_t next() { return take(1)[0]; }
  [[nodiscard]] std::size_t left() const { return left_.size(); }

 private:
  Numbers left_;
};

bool are_bytes(Numbers numbers) {
  return std::ranges::all_of(numbers, [](std::uint32_t number) { return number <= 0xFF; });
}

bool are_ranges(Numbers numbers) {
  if (numbers.empty() || numbers.size() % 2 != 0 || numbers.back() > 0x10FFFF) return false;
  return std::ranges::is_sorted(numbers);
}

Layout read_layout(const Entry& entry) {
  Reader numbers(entry.numbers);
  Reader parts(entry.parts);
  Layout layout{.least_extras = numbers.next(),
                .most_extras = numbers.next(),
                .needs = numbers.next(),
                .separator = parts.next(),
                .close = parts.next(),
                .close_empty = parts.next(),
                .keys = {},
                .openings = {},
                .required = {},
                .extras = {}};
  for (std::uint32_t count = numbers.next(), index = 0; index < count; ++index) {
    const Layout::Key key{.is_required = numbers.next() != 0,
                          .repeats = numbers.next() != 0,
                          .meets = numbers.next(),
                          .waits_for = numbers.next(),
                          .shortest = numbers.next(),
                          .openings = {}};
    require(key.waits_for == kEndless || key.waits_for < index, "a key waits for a later one");
    require(key.shortest > 0 && key.shortest <= kLongest, "a member can be empty");
    layout.keys.push_back(key);
    (key.is_required ? layout.required : layout.extras).push_back(index);
    layout.longest_member = std::max(layout.longest_member, key.shortest);
  }
  std::ranges::sort(layout.extras, {},
                    [&](std::uint32_t key) { return std::pair(layout.keys[key].shortest, key); });
  while (numbers.left() > 0) {
    const Layout::Opening opening{.key = numbers.next(),
                                  .lead = parts.next(),
                                  .text = numbers.take(numbers.next()),
                                  .tail = parts.next()};
    require(opening.key < layout.keys.size() && are_bytes(opening.text), "a bad opening of a member");
    if (!layout.openings.empty()) {
      const Layout::Opening& last = layout.openings.back();
      require(last.lead == opening.lead ? !std::ranges::lexicographical_compare(opening.text, last.text)
                                        : last.lead < opening.lead,
              "openings are not sorted");
    }
    layout.keys[opening.key].openings.push_back(static_cast<std::uint32_t>(layout.openings.size()));
    layout.openings.push_back(opening);
  }
  return layout;
}

std::size_t bytes_of(const Layout& layout) {
  constexpr std::size_t kSmallestBlock = 32;  // For each key's list of openings.
  return sizeof(Layout) + (layout.keys.capacity() * (sizeof(Layout::Key) + kSmallestBlock)) +
         (layout.openings.capacity() * sizeof(Layout::Opening)) +
         ((layout.required.capacity() + layout.extras.capacity()) * sizeof(std::uint32_t));
}

}  // namespace

Grammar::Grammar(std::vector<std::uint32_t> words, std::vector<std::shared_ptr<const Grammar>> parts)
    : words_(std::move(words)), parts_(std::move(parts)) {
  require(!words_.empty() && words_.size() < kLongest, "no entries, or too many");
  for (Reader reader(words_); reader.left() > 0;) {
    starts_.push_back(static_cast<std::uint32_t>(words_.size() - reader.left()));
    const Numbers head = reader.take(3);
    require(head[0] <= static_cast<std::uint32_t>(Kind::Part), "an unknown kind");
    reader.take(std::size_t{head[1]} + head[2]);
  }
  own_bytes_ = sizeof(Grammar) + ((words_.capacity() + starts_.capacity()) * sizeof(std::uint32_t));
  for (std::uint32_t index = 0; index < size(); ++index) {
    check(index);
    if (entry(index).kind == Kind::Members)
      own_bytes_ += bytes_of(layouts_[index] = read_layout(entry(index)));
    if (entry(index).kind == Kind::Both) intersections_.push_back(index);
  }
  own_bytes_ += intersections_.capacity() * sizeof(std::uint32_t);
}

Entry Grammar::entry(std::uint32_t index) const {
  const Numbers words = Numbers(words_).subspan(starts_[index]);
  return {.kind = static_cast<Kind>(words[0]),
          .numbers = words.subspan(3, words[1]),
          .parts = words.subspan(std::size_t{3} + words[1], words[2])};
}

std::size_t Grammar::bytes() const {
  std::size_t total = own_bytes_;
  for (const auto& part : parts_) total += part->own_bytes();
  return total;
}

void Grammar::check(std::uint32_t index) const {
  const auto [kind, numbers, parts] = entry(index);
  for (const std::uint32_t part : parts) {
    require(part < index, "a part is not an earlier entry");
    require(kind > Kind::Both || entry(part).kind <= Kind::Both, "a term holds a symbol");
  }
  switch (kind) {
    case Kind::Text:
      return require(are_bytes(numbers), "a text is not bytes");
    case Kind::Chars:
      return require(are_ranges(numbers), "bad ranges of characters");
    case Kind::Repeat:
    case Kind::Loop:
      require(numbers.size() == 2 && parts.size() == 1, "a repeat needs two counts and one part");
      return require(numbers[0] <= numbers[1] && numbers[0] <= kLongest, "bad counts");
    case Kind::Both:
      return require(parts.size() >= 2, "an intersection of nothing");
    case Kind::Rule:
      return require(numbers.size() == 2 && numbers[0] <= kLongest && numbers[1] < size(), "a bad rule");
    case Kind::Part:
      return require(numbers.size() == 1 && numbers[0] < parts_.size() && parts_[numbers[0]] != nullptr,
                     "no such part");
    case Kind::Mark:
      return require(numbers.size() == 1, "a mark needs one label");
    case Kind::Tokens:
      return require(!numbers.empty() && std::ranges::is_sorted(numbers.subspan(1)), "bad ids of tokens");
    default:
      return;
  }
}

}  // namespace core
