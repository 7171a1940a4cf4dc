#include "terms/store.h"

#include <cstring>

#include "terms/terms.h"

namespace core {

Store::Store(Work& work_counter, const Reach& token_reach)
    : work(work_counter), reach(token_reach), arena(work_counter), nodes_(arena) {
  work.start_unlimited();
  nothing = term_of(*this, Kind::Alt, {}, {});
  blank = term_of(*this, Kind::Seq, {}, {});
  constexpr std::array<std::uint32_t, 5> kEveryCharacter{0, 0, 0xD7FF, 0xE000, 0x10FFFF};
  anything = repeat(*this, term_of(*this, Kind::Chars, kEveryCharacter, {}), 0, kEndless);
}

Node* Store::source_node(const std::shared_ptr<const Grammar>& grammar) {
  // The address is a name for as long as the store keeps the grammar alive.
  const auto address = static_cast<std::uint64_t>(reinterpret_cast<std::uintptr_t>(grammar.get()));
  const std::array name{static_cast<std::uint32_t>(address), static_cast<std::uint32_t>(address >> 32)};
  return intern(Kind::Source, name, {}, [&](Node& node) {
    node.call = static_cast<std::uint32_t>(sources_.size());
    sources_.push_back(
        {.grammar = grammar, .loaded = std::vector<Node*>(grammar->size()), .later_members = {}});
    arena.charge(sizeof(Source) + grammar->own_bytes() + (grammar->size() * sizeof(void*)));
  });
}

void sort_as_set(std::vector<Node*>& nodes) {
  std::ranges::sort(nodes, {}, &Node::serial);
  // NOLINTNEXTLINE(modernize-use-ranges): clang 14 cannot build the view that ranges::unique returns.
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
}

std::vector<Node*> flat_set(Store& store, Kind kind, Parts options) {
  std::vector<Node*> set;
  set.reserve(options.size());
  for (Node* option : options) {
    if (option->kind == kind) {
      store.work.spend(4 * option->parts.size());
      set.insert(set.end(), option->parts.begin(), option->parts.end());
    } else if (option != store.nothing) {
      set.push_back(option);
    }
  }
  store.work.spend(4 * options.size());
  sort_as_set(set);
  return set;
}

}  // namespace core
