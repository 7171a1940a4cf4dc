#include "drafts/hints.h"

#include <tuple>

#include "drafts/bytes.h"
#include "grammar/objects.h"
#include "grammar/symbols.h"

namespace core::drafts {
namespace {

// A term that can begin with so many bytes is free text.
constexpr unsigned kLeastFreeBytes = 48;
constexpr unsigned kMostListedCharacters = 3;
constexpr unsigned kMostVisits = 4096;
// The object around a place is looked for only this far down a stack.
constexpr unsigned kMostSymbolsToObject = 12;

// From the likeliest.
enum class Rank : std::uint8_t { NextKey, Opening, Closing, OtherKey, Exit };

struct Lead {
  Rank rank;
  std::uint32_t key;
  Byte byte;

  // Among equals, a string or a container is likelier than a word, and `null` is the last word. The order of
  // a node's parts must never decide, since it depends on what other requests have met first.
  [[nodiscard]] auto order() const {
    constexpr std::string_view kFirst = "\"{[,t";
    const bool is_last = byte == 'n';
    return std::tuple(rank, key, is_last, kFirst.find(static_cast<char>(byte)), byte);
  }
};

bool is_free_text(const Node* term) { return term->term->first.size() >= kLeastFreeBytes; }

bool takes_digits(const ByteSet& bytes) {
  ByteSet digits;
  digits.add_range('0', '9');
  return (bytes & digits).size() > kMostListedCharacters;
}

bool is_open(const Node* term) { return is_free_text(term) || takes_digits(term->term->first); }

// Whether free text has run into the start of its own end, as `abc</par` has.
bool has_begun_its_end(const Node* term) {
  while (term->kind == Kind::Seq && !term->parts.empty()) term = term->parts[0];
  if (term->kind == Kind::Both) return std::ranges::any_of(term->parts.subspan(1), has_begun_its_end);
  if (term->kind != Kind::Alt || term->is_nullable()) return false;
  return std::ranges::all_of(
      term->parts, [&](const Node* option) { return option->shortest > term->shortest || !is_open(option); });
}

// The bytes with which a term goes on when it leaves out all that is optional.
// For `[0-9]* "px"` that is `p`, and for the inside of a string it is the quotation mark.
ByteSet ways_on(const Node* whole) {
  ByteSet bytes;
  std::vector<const Node*> pending{whole};
  for (unsigned visits = 0; !pending.empty(); ++visits) {
    if (visits == kMostVisits) return {};
    const Node* term = pending.back();
    pending.pop_back();
    if (term->is_nullable()) continue;
    while (term->kind == Kind::Seq) term = term->parts[term->parts[0]->is_nullable() ? 1 : 0];
    if (term->kind == Kind::Alt && is_open(term)) {
      const auto is_shortest = [&](const Node* option) { return option->shortest == term->shortest; };
      std::ranges::copy_if(term->parts, std::back_inserter(pending), is_shortest);
    } else if (!term->parts.empty()) {
      // The first part of an intersection is what it excludes.
      const Parts parts = term->parts.subspan(term->kind == Kind::Both ? 1 : 0);
      pending.insert(pending.end(), parts.begin(), parts.end());
    } else if (term->term->first.size() <= kMostListedCharacters) {
      bytes |= term->term->first;
    }
  }
  return bytes;
}

// The innermost object that a stack is in, as Members or Keys. Null if there is none nearby.
Node* object_in(Node* stack, unsigned& symbols_left) {
  for (; stack->kind == Kind::Then && symbols_left > 0; stack = stack->parts[1]) {
    --symbols_left;
    if (Node* found = object_in(stack->parts[0], symbols_left)) return found;
  }
  return stack->kind == Kind::Members || stack->kind == Kind::Keys ? stack : nullptr;
}

class HintFinder {
 public:
  HintFinder(Store& store, States& states, Node* state) : store_(store), states_(states), state_(state) {}

  Hint find() {
    const Expansion& expansion = states_.expand(state_);
    for (const Thread& thread : expansion.threads) look_at(thread);
    for (const KeyThread& thread : expansion.key_threads) look_at(thread);

    Hint hint{.allowed = expansion.first, .room = room_, .may_end = state_->is_nullable()};
    std::ranges::sort(leads_, {}, &Lead::order);
    const auto best = std::ranges::find_if(
        leads_, [&](const Lead& lead) { return states_.step(state_, lead.byte) != store_.nothing; });
    if (best != leads_.end()) {
      // A key that the schema does not name is free text, and a named one is likelier.
      if (best->rank == Rank::NextKey || (room_ == Room::Text && best->rank != Rank::Exit)) {
        hint.room = Room::Listed;
        hint.allowed = listed_;
      }
      hint.lead = best->byte;
      hint.reason = reason_for(*best, hint.room);
    }
    const auto closer = std::ranges::find(leads_, Rank::Closing, &Lead::rank);
    if (hint.lead == ',' && closer != leads_.end()) hint.closer = closer->byte;
    hint.is_forced = expansion.first.size() == 1;
    if (hint.is_forced) hint.allowed.for_each([&](Byte byte) { hint.lead = byte; });
    hint.place = static_cast<std::uint32_t>(mixed(mixed(member_, hint.allowed.size()), hint.lead));
    return hint;
  }

 private:
  [[nodiscard]] Reason reason_for(const Lead& best, Room room) const {
    if (room != Room::Listed) return is_ending_ ? Reason::OnlyWay : Reason::Exit;
    if (std::ranges::all_of(leads_, [&](const Lead& lead) { return lead.byte == best.byte; }))
      return Reason::OnlyWay;
    return best.rank == Rank::NextKey ? Reason::NextKey : Reason::Choice;
  }

  void look_at(const Thread& thread) {
    const bool is_text = is_free_text(thread.term);
    if (is_text) room_ = Room::Text;
    is_ending_ |= is_text && has_begun_its_end(thread.term);
    if (room_ == Room::Listed && takes_digits(thread.term->term->first)) room_ = Room::Digits;

    Lead lead{.rank = Rank::Opening, .key = 0, .byte = 0};
    unsigned symbols_left = kMostSymbolsToObject;
    if (Node* node = object_in(thread.rest, symbols_left)) {
      const Object object(store_, node);
      note_member(object);
      rank_by_keys(thread, node, object, lead);
    }
    if (is_text) lead.rank = Rank::Exit;
    if (!is_text) listed_ |= thread.term->term->first;
    ways_on(thread.term).for_each([&](Byte byte) {
      if (is_blank(byte) || (byte == '-' && takes_digits(thread.term->term->first))) return;
      const bool closes = is_closer(byte) || byte == '/';
      leads_.push_back(closes && !is_text && lead.rank != Rank::NextKey
                           ? Lead{.rank = Rank::Closing, .key = 0, .byte = byte}
                           : Lead{.rank = lead.rank, .key = lead.key, .byte = byte});
    });
  }

  // A thread may be on its way to a key, or in the middle of one.
  static void rank_by_keys(const Thread& thread, const Node* node, const Object& object, Lead& lead) {
    std::optional<Object::Order> order;
    if (node == top_of(thread.rest) && object.awaits_key()) {
      order = object.next_in_order();
    } else if (thread.term->kind == Kind::Text) {
      order = object.order_of_key_ending_in(thread.term->numbers);
    }
    if (!order) return;
    lead.rank = order->goes_back ? Rank::OtherKey : Rank::NextKey;
    lead.key = order->key;
  }

  void look_at(const KeyThread& thread) {
    const Object object(store_, thread.keys);
    note_member(object);
    listed_ |= thread.first;
    const Object::Order order = object.next_in_order();
    leads_.push_back({.rank = order.goes_back ? Rank::OtherKey : Rank::NextKey,
                      .key = order.key,
                      .byte = static_cast<Byte>(object.text_of(order.opening)[object.range().read])});
  }

  void note_member(const Object& object) { member_ = std::min(member_, object.name_of_latest_member()); }

  Store& store_;
  States& states_;
  Node* state_;
  std::vector<Lead> leads_;
  ByteSet listed_;  // The next bytes that are not those of free text.
  Room room_ = Room::Listed;
  bool is_ending_ = false;
  std::uint64_t member_ = UINT64_MAX;
};

Hint any_text() {
  Hint hint;
  hint.allowed.add_range(0, 0xFF);
  return hint;
}

}  // namespace

const Hint& hint_at(Store& store, States& states, Node* state) {
  static const Hint kAnyText = any_text();
  if (state == nullptr) return kAnyText;
  states.expand(state);
  const Hint*& known = state->expansion->hint;
  if (known == nullptr) known = store.arena.make(HintFinder(store, states, state).find());
  return *known;
}

}  // namespace core::drafts
