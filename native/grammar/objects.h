// What is left of an object: which keys may come next, given those that are written.
//
// The rules are those of language/members.py. A Members node holds a bit for each written key, so any
// number of keys may come in any order, each once.
//
// Pushing every key at every comma would make wide objects slow. So keys that begin alike stay together, as
// a Keys node: a range of the layout's sorted openings, and how many bytes of their texts are read.
#pragma once

#include <optional>

#include "terms/store.h"

namespace core {

class Object {
 public:
  static Node* start(Store& store, Node* source, std::uint32_t entry);

  // `node` is of the kind Members or Keys.
  Object(Store& store, Node* node);

  // For Members: adds the stacks that it expands to.
  void add_options(std::vector<Node*>& options) const;

  // Some of the layout's openings, whose texts have the same first `read` bytes.
  struct Range {
    std::uint32_t begin;
    std::uint32_t end;
    std::uint32_t read;
  };
  // For Keys.
  [[nodiscard]] Range range() const {
    return {.begin = node_->numbers[0], .end = node_->numbers[1], .read = node_->numbers[2]};
  }
  [[nodiscard]] Numbers text_of(std::uint32_t opening) const { return layout_.openings[opening].text; }
  // The first openings of `range` that have the same next byte, with that byte read.
  [[nodiscard]] Range first_run(Range range) const;
  // Whether the output can go on with the opening, or with any of the range.
  [[nodiscard]] bool leads_on(std::uint32_t opening) const;
  [[nodiscard]] bool leads_on(Range range) const;
  // What is left of the object once `read` bytes of the opening's text are written.
  [[nodiscard]] Node* rest_of_member(std::uint32_t opening, std::size_t read) const;
  // For Keys: the object before the key, and a length that is enough for any one member beside that.
  [[nodiscard]] Node* members() const { return members_; }
  [[nodiscard]] std::uint32_t member_length() const;

  // For Keys: the bytes that may come next, and the stacks after one of them, each on top of `rest`.
  [[nodiscard]] ByteSet next_bytes() const;
  void add_stacks_after(Byte byte, Node* rest, std::vector<Node*>& stacks) const;

  // For Members: the symbols of a short way to the end. What is left of it is the way from where it leads.
  [[nodiscard]] std::vector<Node*> ending() const;

  // For Keys: a stack for each key, or for the one that ends soonest if there are more than `most`.
  [[nodiscard]] std::vector<Node*> likely_keys(std::size_t most) const;
  // For Keys: one stack for the key that ends soonest.
  [[nodiscard]] Node* soonest_key() const;

  // Where a key stands among the declared ones. It goes back if a later one is written already.
  struct Order {
    bool goes_back;
    std::uint32_t key;
    std::uint32_t opening;

    auto operator<=>(const Order&) const = default;
  };
  // True for Keys, and for Members that cannot go on with a separator.
  [[nodiscard]] bool awaits_key() const { return fields_[kNext] != kSeparator; }
  // The key that comes next if the model keeps the declared order.
  [[nodiscard]] Order next_in_order() const;
  // For Members: the written key whose text ends like this.
  [[nodiscard]] std::optional<Order> order_of_key_ending_in(Numbers ending) const;
  // A number for this kind of object and its latest key.
  [[nodiscard]] std::uint64_t name_of_latest_member() const;

 private:
  enum Next : std::uint8_t { kFirst, kSeparator, kMember };
  // The places of a Members node's numbers.
  enum Field : std::uint8_t { kEntry, kNext, kExtras, kMet, kWritten };

  Object(Store& store, Node* source, Numbers fields);

  [[nodiscard]] bool is_written(std::uint32_t key) const {
    return ((fields_[kWritten + (key / 32)] >> (key % 32)) & 1) != 0;
  }
  // How many keys are declared up to the last one that is written.
  [[nodiscard]] std::uint32_t keys_passed() const;
  [[nodiscard]] bool may_take(std::uint32_t key) const;
  [[nodiscard]] std::optional<std::vector<std::uint32_t>> closing_keys() const;
  [[nodiscard]] bool may_close() const;
  [[nodiscard]] std::uint32_t shortest() const;
  [[nodiscard]] Node* entry(std::uint32_t index) const;
  [[nodiscard]] Node* close() const {
    return entry(fields_[kNext] == kFirst ? layout_.close_empty : layout_.close);
  }

  [[nodiscard]] Node* with_fields(Numbers fields) const;
  [[nodiscard]] Node* after(std::uint32_t key) const;
  [[nodiscard]] Node* whole_member(std::uint32_t key) const;
  void keep_soonest(std::vector<std::uint32_t>& openings) const;
  [[nodiscard]] std::vector<std::uint32_t> open_among(std::uint32_t begin, std::uint32_t end) const;
  void add_members(Numbers openings, std::uint32_t read, Node* before, Node* rest,
                   std::vector<Node*>& options) const;

  Store& store_;
  Node* source_;
  Numbers fields_;
  const Layout& layout_;
  Node* node_ = nullptr;
  Node* members_ = nullptr;
};

}  // namespace core
