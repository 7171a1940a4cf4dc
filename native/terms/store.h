// Interns nodes: one that is built twice is one object. So every schema's string is the same term.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/arena.h"
#include "base/table.h"
#include "terms/frozen.h"
#include "terms/node.h"

namespace core {

// For each byte, the length of the longest token that holds it.
using Reach = std::array<std::uint32_t, 256>;

// A grammar, and the nodes that its entries have become so far.
struct Source {
  std::shared_ptr<const Grammar> grammar;
  std::vector<Node*> loaded;
  // By the entry of an object, and then by key: the separator and the whole member. Endings are made of
  // these.
  std::unordered_map<std::uint32_t, std::span<Node*>> later_members;
};

class Store {
 public:
  Store(Work& work_counter, const Reach& token_reach);

  // The node with these contents. If it is new, `describe` sets its `shortest` and its term facts.
  template <class Describe>
  Node* intern(Kind kind, Numbers numbers, Parts parts, Describe describe) {
    work.spend(4 + numbers.size() + parts.size());
    const auto is_same = [&](const Node& node) {
      return node.kind == kind && are_equal(node.parts, parts) && are_equal(node.numbers, numbers);
    };
    // Most nodes are the only holder of their newest part. They are found there, and spare the large table.
    Node* newest = parts.empty() ? nullptr : std::ranges::max(parts, {}, &Node::serial);
    if (newest == nullptr || newest->first_holder != nullptr) {
      if (newest != nullptr && is_same(*newest->first_holder)) return newest->first_holder;
      if (Node* known = nodes_.find(hash_of(kind, numbers, parts), is_same)) return known;
    }
    Node* node = arena.make<Node>();
    node->kind = kind;
    if (!numbers.empty()) node->numbers = arena.copy(numbers);
    node->parts = arena.copy(parts);
    describe(*node);
    node->serial = ++last_serial_;
    if (newest != nullptr && newest->first_holder == nullptr) return newest->first_holder = node;
    return nodes_.add(hash_of(kind, numbers, parts), node);
  }

  Node* intern_symbol(Kind kind, Numbers numbers, Parts parts, std::uint32_t shortest) {
    return intern(kind, numbers, parts, [&](Node& node) { node.shortest = shortest; });
  }

  // A node of the kind Source. From here on the store keeps the grammar, and counts its memory.
  Node* source_node(const std::shared_ptr<const Grammar>& grammar);
  Source& source(const Node* node) { return sources_[node->call]; }

  Work& work;
  const Reach& reach;
  Arena arena;
  Node* nothing{};   // No text.
  Node* blank{};     // The empty text. As a stack, it is the empty one.
  Node* anything{};  // Any characters.

 private:
  // The lists are short, so a loop is quicker than a call to memcmp.
  template <class T>
  static bool are_equal(std::span<T> one, std::span<T> other) {
    return std::ranges::equal(one, other, [](T left, T right) { return left == right; });
  }

  static std::uint64_t hash_of(Kind kind, Numbers numbers, Parts parts) {
    auto hash = static_cast<std::uint64_t>(kind);
    for (const std::uint32_t number : numbers) hash = mixed(hash, number);
    for (const Node* part : parts) hash = mixed(hash, part->serial);
    return hash;
  }

  Table<Node> nodes_;
  std::uint32_t last_serial_ = 0;
  std::deque<Source> sources_;
};

// Puts nodes in the order of their serials, each once, so that equal sets are interned alike.
void sort_as_set(std::vector<Node*>& nodes);

// `options` as a set, without `nothing`, and with the options of those that are of `kind` themselves.
std::vector<Node*> flat_set(Store& store, Kind kind, Parts options);

}  // namespace core
