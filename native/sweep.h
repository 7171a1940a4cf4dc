// Follows every token below a branch, where most of them are expected to be allowed.
//
// The trie is read in the order in which it is stored, and each node that is met gets a table for all 256
// bytes. So a branch costs one look-up.
#pragma once

#include <unordered_map>
#include <vector>

#include "vocabulary.h"

namespace core {

// `step(node, byte)` gives the next node or `nothing`. `visit(branch, node)` is told each that is reached.
template <class Step, class Visit>
void sweep(Store& store, const Vocabulary& vocabulary, Branch top, Node* start, Step step, Visit visit) {
  constexpr std::uint32_t kUnknown = kEndless;
  constexpr std::uint32_t kRefused = 0;
  std::vector<Node*> met;
  std::vector<std::uint32_t> moves;
  std::unordered_map<Node*, std::uint32_t> places;
  const auto place_of = [&](Node* node) {
    const auto [found, is_new] = places.try_emplace(node, static_cast<std::uint32_t>(met.size()));
    if (is_new) {
      store.work.spend(512);
      met.push_back(node);
      moves.resize(moves.size() + 256, kUnknown);
    }
    return found->second;
  };
  place_of(store.nothing);

  std::vector<std::uint32_t> path(vocabulary.longest() + 1);
  path[vocabulary.at(top).depth] = place_of(start);
  std::uint64_t visited = 0;
  for (Branch branch = top + 1, end = vocabulary.at(top).end; branch < end; ++visited) {
    const Vocabulary::Step at = vocabulary.at(branch);
    const std::uint32_t from = path[at.depth - 1U];
    const std::size_t move = (std::size_t{from} * 256) + at.byte;
    std::uint32_t to = moves[move];
    if (to == kUnknown) {
      store.work.spend(4);
      to = place_of(step(met[from], at.byte));
      moves[move] = to;
    }
    if (to == kRefused) {
      branch = at.end;
    } else {
      path[at.depth] = to;
      visit(branch++, met[to]);
    }
  }
  store.work.spend(visited);
}

}  // namespace core
