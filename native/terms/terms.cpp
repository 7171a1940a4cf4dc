#include "terms/terms.h"

#include <tuple>

#include "terms/characters.h"

namespace core {
namespace {

// A derivative copies the rest of a text, so a long one is kept in pieces.
constexpr std::size_t kTextPiece = 32;

bool is_continuation(std::uint32_t byte) { return (byte & 0xC0) == 0x80; }

std::uint32_t as_longest(std::uint64_t length) {
  return length > kLongest ? kEndless : static_cast<std::uint32_t>(length);
}

void may_start_with(TermFacts& facts, const Node* part) {
  facts.first |= part->term->first;
  facts.cuts |= part->term->cuts;
}

void describe_text(Node& node, TermFacts& facts) {
  const std::uint32_t first = node.numbers[0];
  facts.first.add(static_cast<Byte>(first));
  facts.cuts.add_range(first, std::min(first + 1, 0xFFU));
  node.shortest = facts.longest = count_characters(node.numbers);
}

void describe_seq(Node& node, TermFacts& facts) {
  for (const Node* part : node.parts) {
    if (node.is_nullable()) may_start_with(facts, part);
    node.shortest = capped(std::uint64_t{node.shortest} + part->shortest);
    facts.longest = as_longest(std::uint64_t{facts.longest} + part->term->longest);
  }
}

void describe_alt(Node& node, TermFacts& facts) {
  node.shortest = kEndless;
  for (const Node* part : node.parts) {
    may_start_with(facts, part);
    node.shortest = std::min(node.shortest, part->shortest);
    facts.longest = std::max(facts.longest, part->term->longest);
  }
}

void describe_repeat(const Store& store, Node& node, TermFacts& facts) {
  const Node* item = node.parts[0];
  may_start_with(facts, item);
  node.shortest = capped(std::uint64_t{node.low()} * item->shortest);
  facts.longest = as_longest(std::uint64_t{node.high()} * item->term->longest);
  const std::uint32_t spare = node.high() - node.low();
  facts.has_far_count |= node.high() != kEndless && spare > 1 && spare > reach_of(store, item);
}

void describe_both(Node& node, TermFacts& facts) {
  Node* const excluded = node.parts[0];
  facts.is_plain = false;
  facts.first = node.parts[1]->term->first;
  facts.cuts |= excluded->term->cuts;
  facts.longest = kEndless;
  node.shortest = excluded->is_nullable() ? 1 : 0;
  for (const Node* part : node.parts.subspan(1)) {
    facts.first = facts.first & part->term->first;
    facts.cuts |= part->term->cuts;
    facts.longest = std::min(facts.longest, part->term->longest);
    node.shortest = std::max(node.shortest, part->shortest);
  }
  facts.excludes_words |= std::ranges::any_of(
      options_of(excluded), [](const Node* option) { return option->term->longest != kEndless; });
}

void describe(Store& store, Node& node) {
  TermFacts& facts = *(node.term = store.arena.make<TermFacts>());
  facts.cuts.add(0);
  for (const Node* part : node.parts.subspan(node.kind == Kind::Both ? 1 : 0)) {
    facts.is_plain &= part->term->is_plain;
    facts.has_far_count |= part->term->has_far_count;
    facts.excludes_words |= part->term->excludes_words;
  }
  switch (node.kind) {
    case Kind::Text:
      return describe_text(node, facts);
    case Kind::Chars:
      node.shortest = facts.longest = 1;
      return describe_characters(node.numbers, facts);
    case Kind::Seq:
      return describe_seq(node, facts);
    case Kind::Alt:
      return describe_alt(node, facts);
    case Kind::Repeat:
      return describe_repeat(store, node, facts);
    default:
      return describe_both(node, facts);
  }
}

// An option that is `low` to `high` rounds of `item`, and then `tail`.
struct Counted {
  Node* item;
  Node* tail;
  std::uint32_t low;
  std::uint32_t high;
};

// `a{0,3}x | a{2,5}x` is `a{0,5}x`. Without this, a text that nested repeats can share out in many ways
// would leave an option for each way.
void join_counts(Store& store, std::vector<Node*>& options) {
  const auto head_of = [](Node* option) {
    return option->kind == Kind::Seq && !option->parts.empty() ? option->parts[0] : option;
  };
  const auto is_counted = [&](Node* option) { return head_of(option)->kind == Kind::Repeat; };
  if (std::ranges::count_if(options, is_counted) < 2) return;
  std::vector<Counted> counted;
  for (Node* option : options) {
    if (!is_counted(option)) continue;
    const Node* head = head_of(option);
    counted.push_back({.item = head->parts[0],
                       .tail = head == option ? store.blank : option->parts[1],
                       .low = head->low(),
                       .high = head->high()});
  }
  std::ranges::sort(counted, {}, [](const Counted& each) {
    return std::tuple(each.item->serial, each.tail->serial, each.low);
  });
  std::vector<Counted> joined;
  for (const Counted& each : counted) {
    if (!joined.empty() && joined.back().item == each.item && joined.back().tail == each.tail &&
        one_less(each.low) <= joined.back().high) {
      joined.back().high = std::max(joined.back().high, each.high);
    } else {
      joined.push_back(each);
    }
  }
  if (joined.size() == counted.size()) return;
  std::erase_if(options, is_counted);
  for (const Counted& each : joined)
    options.push_back(seq(store, repeat(store, each.item, each.low, each.high), each.tail));
  sort_as_set(options);
}

}  // namespace

Node* term_of(Store& store, Kind kind, Numbers numbers, Parts parts) {
  return store.intern(kind, numbers, parts, [&](Node& node) { describe(store, node); });
}

Node* text(Store& store, Numbers bytes) {
  Node* tail = store.blank;
  while (!bytes.empty()) {
    std::size_t start = bytes.size() > kTextPiece ? bytes.size() - kTextPiece : 0;
    // A character in two pieces would count twice.
    for (int moved = 0; moved < 3 && start > 0 && is_continuation(bytes[start]); ++moved) ++start;
    tail = seq(store, term_of(store, Kind::Text, bytes.subspan(start), {}), tail);
    bytes = bytes.first(start);
  }
  return tail;
}

Node* seq(Store& store, Node* head, Node* tail) {
  if (head == store.nothing || tail == store.nothing) return store.nothing;
  if (head == store.blank) return tail;
  if (tail == store.blank) return head;
  // A head is never a Seq itself, so equal lists are equal terms.
  std::vector<Node*> earlier;
  for (; head->kind == Kind::Seq; head = head->parts[1]) earlier.push_back(head->parts[0]);
  tail = term_of(store, Kind::Seq, {}, std::array{head, tail});
  for (std::size_t place = earlier.size(); place-- > 0;)
    tail = term_of(store, Kind::Seq, {}, std::array{earlier[place], tail});
  return tail;
}

Node* alt(Store& store, Parts options) {
  if (options.size() == 1) return options[0];
  std::vector<Node*> set = flat_set(store, Kind::Alt, options);
  join_counts(store, set);
  return set.size() == 1 ? set[0] : term_of(store, Kind::Alt, {}, set);
}

Node* repeat(Store& store, Node* item, std::uint32_t low, std::uint32_t high) {
  if (item == store.nothing && low > 0) return store.nothing;
  if (item == store.nothing || item == store.blank || high == 0) return store.blank;
  return term_of(store, Kind::Repeat, std::array{item->is_nullable() ? 0 : low, high}, std::array{item});
}

Node* both(Store& store, Parts parts) {
  Node* const excluded = parts[0];
  const auto is_excluded = [&](const Node* term) {
    return std::ranges::binary_search(options_of(excluded), term->serial, {}, &Node::serial);
  };
  std::vector<Node*> set(parts.begin() + 1, parts.end());
  sort_as_set(set);
  if (set[0] == store.nothing || is_excluded(store.anything) || std::ranges::any_of(set, is_excluded))
    return store.nothing;
  if (set.size() == 1 && excluded == store.nothing) return set[0];
  set.insert(set.begin(), excluded);
  Node* term = term_of(store, Kind::Both, {}, set);
  if (term->shortest > term->term->longest) return store.nothing;
  return term->term->longest == 0 ? store.blank : term;
}

std::uint32_t reach_of(const Store& store, const Node* item) {
  std::uint32_t longest = 0;
  item->term->first.for_each([&](Byte byte) { longest = std::max(longest, store.reach[byte]); });
  return longest + 1;
}

std::uint32_t count_characters(Numbers bytes) {
  if (bytes.empty()) return 0;
  return capped(
      1 + static_cast<std::uint64_t>(std::ranges::count_if(bytes.subspan(1), std::not_fn(is_continuation))));
}

}  // namespace core
