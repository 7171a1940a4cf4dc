// Follows every token below a branch, where most of them are expected to be allowed.
//
// The trie is read in the order in which it is stored, and each node that is met gets a table for all 256
// bytes. So a branch costs one look-up.
#pragma once

#include <type_traits>
#include <unordered_map>
#include <vector>

#include "masks/vocabulary.h"

namespace core {

// `steps` are a trie, whose first step has `start`. `step(node, byte)` gives the next node or `nothing`.
// `visit(index, node)` is told each later step that is reached. If it returns true, the steps below that one
// are skipped.
template <class Step, class Visit>
void sweep(Store& store, const Vocabulary& vocabulary, std::span<const Vocabulary::Step> steps, Node* start,
           Step step, Visit visit) {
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
  path[steps[0].depth] = place_of(start);
  std::uint64_t visited = 0;
  for (std::uint32_t index = 1; index < steps.size(); ++visited) {
    const Vocabulary::Step at = steps[index];
    const std::uint32_t from = path[at.depth - 1U];
    const std::size_t move = (std::size_t{from} * 256) + at.byte;
    std::uint32_t to = moves[move];
    if (to == kUnknown) {
      store.work.spend(4);
      to = place_of(step(met[from], at.byte));
      moves[move] = to;
    }
    if (to == kRefused) {
      index += at.size;
      continue;
    }
    path[at.depth] = to;
    if constexpr (std::is_void_v<decltype(visit(index, start))>) {
      visit(index++, met[to]);
    } else {
      index += visit(index, met[to]) ? at.size : 1;
    }
  }
  store.work.spend(visited);
}

}  // namespace core
