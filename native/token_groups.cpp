#include "token_groups.h"

#include <unordered_map>

#include "liveness.h"
#include "sweep.h"
#include "symbols.h"
#include "terms.h"

namespace core {
namespace {

// With more tokens that leave a term, following each costs as much as a sweep.
constexpr std::size_t kMaxOthers = 8'000;

class Sorter {
 public:
  void add(Numbers tokens, const Node* reached) {
    if (tokens.empty()) return;
    if (reached != last_) {
      const auto [found, is_new] = places_.try_emplace(reached, lists_.size());
      if (is_new) lists_.emplace_back();
      last_ = reached;
      place_ = found->second;
    }
    for (const Token token : tokens) lists_[place_].push_back(token);
  }

  std::span<const Numbers> finish(Arena& arena) {
    if (lists_.empty()) return {};
    std::swap(lists_[0], *std::ranges::max_element(lists_, {}, &std::vector<Token>::size));
    lists_[0].resize(1);
    const std::span<Numbers> lists = arena.array<Numbers>(lists_.size());
    for (std::size_t at = 0; at < lists.size(); ++at) lists[at] = arena.copy(lists_[at]);
    return lists;
  }

 private:
  std::vector<std::vector<Token>> lists_;
  std::unordered_map<const Node*, std::size_t> places_;
  const Node* last_{};
  std::size_t place_ = 0;
};

// `x{6000,6005}` sorts tokens as `x{100,105}` does, if no token is that long.
Node* with_fewer_rounds(Store& store, Node* term) {
  const bool has_tail = term->kind == Kind::Seq;
  const Node* head = has_tail ? term->parts[0] : term;
  if (head->kind != Kind::Repeat || !term->term->is_plain) return term;
  const std::uint32_t reach = reach_of(store, head->parts[0]);
  if (head->low() <= reach) return term;
  const std::uint32_t high = head->high() == kEndless ? kEndless : head->high() - head->low() + reach;
  return seq(store, repeat(store, head->parts[0], reach, high), has_tail ? term->parts[1] : store.blank);
}

}  // namespace

// A stack that is inside a term shares the groups of that term with all other such stacks.
Groups TokenGroups::of(Node* state) {
  if (Node* top = top_of(state); top->term != nullptr && !top->is_nullable()) {
    const Groups& groups = inside(with_fewer_rounds(store_, top));
    if (groups.others.size() <= kMaxOthers) return groups;
  }
  return by_states(state);
}

const Groups& TokenGroups::inside(Node* term) {
  if (const Groups* known = by_term_.find(term->serial)) return *known;
  Sorter sorter;
  std::vector<Token> others;
  const auto step = [&](Node* from, Byte byte) {
    return from->is_nullable() ? store_.nothing : after(store_, from, byte);
  };
  sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), term, step, [&](Branch branch, const Node* rest) {
    sorter.add(vocabulary_.tokens_at(branch), rest);
    if (!rest->is_nullable() || others.size() > kMaxOthers) return;
    const Numbers longer = vocabulary_.tokens_between(branch + 1, vocabulary_.end_of(branch));
    others.insert(others.end(), longer.begin(), longer.end());
  });
  Arena& arena = store_.arena;
  return *by_term_.add(term->serial,
                       arena.make(Groups{.lists = sorter.finish(arena), .others = arena.copy(others)}));
}

Groups TokenGroups::by_states(Node* state) {
  Sorter sorter;
  // Where a token may also be taken as a whole, its bytes tell only a part of where it leads.
  const bool has_token_threads = !states_.expand(state).token_threads.empty();
  std::vector<Node*> by_bytes(has_token_threads ? 32 * vocabulary_.words() : 0, store_.nothing);
  const auto step = [&](Node* from, Byte byte) { return states_.step(from, byte); };
  sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), state, step, [&](Branch branch, Node* reached) {
    if (has_token_threads) {
      for (const Token token : vocabulary_.tokens_at(branch)) by_bytes[token] = reached;
    } else {
      sorter.add(vocabulary_.tokens_at(branch), reached);
    }
  });
  for (Token token = 0; token < by_bytes.size(); ++token) {
    const Node* reached = states_.with_whole_token(state, token, by_bytes[token]);
    if (reached != store_.nothing) sorter.add(std::array{token}, reached);
  }
  return {.lists = sorter.finish(store_.arena), .others = {}};
}

}  // namespace core
