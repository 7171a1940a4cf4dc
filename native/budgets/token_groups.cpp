#include "budgets/token_groups.h"

#include <unordered_map>

#include "grammar/symbols.h"
#include "masks/sweep.h"
#include "terms/liveness.h"
#include "terms/terms.h"

namespace core {
namespace {

// With more tokens that leave a term, following each costs as much as a sweep.
constexpr std::size_t kMaxOthers = 8'000;
constexpr std::uint32_t kFewBranches =
    4;  // These are followed sooner than it is looked up whether they need be.

class Sorter {
 public:
  void add(Numbers tokens, Node* reached) {
    if (tokens.empty()) return;
    if (runs_.empty() || lists_[runs_.back().list].reached != reached) {
      const auto [found, is_new] = places_.try_emplace(reached, lists_.size());
      if (is_new) lists_.push_back({.reached = reached, .size = 0, .room = {}});
      runs_.push_back({.tokens = tokens, .list = found->second});
    } else if (Numbers& last = runs_.back().tokens; std::to_address(last.end()) == tokens.data()) {
      last = Numbers(last.data(), last.size() + tokens.size());
    } else {
      runs_.push_back({.tokens = tokens, .list = runs_.back().list});
    }
    lists_[runs_.back().list].size += tokens.size();
  }

  std::span<Group> finish(Arena& arena) {
    if (lists_.empty()) return {};
    const auto largest = std::ranges::max_element(lists_, {}, &List::size);
    largest->size = 1;
    const std::span<Group> groups = arena.array<Group>(lists_.size());
    for (std::size_t at = 0; at < groups.size(); ++at) {
      lists_[at].room = arena.array<Token>(lists_[at].size);
      groups[at] = {.tokens = lists_[at].room, .reached = lists_[at].reached};
    }
    for (const auto& [tokens, list] : runs_) {
      std::span<Token>& room = lists_[list].room;
      const std::size_t count = std::min(room.size(), tokens.size());
      std::ranges::copy(tokens.first(count), room.begin());
      room = room.subspan(count);
    }
    std::swap(groups[0], groups[static_cast<std::size_t>(largest - lists_.begin())]);
    return groups;
  }

 private:
  struct List {
    Node* reached{};
    std::size_t size = 0;
    std::span<Token> room;  // What is not filled yet.
  };
  // Neighbours among the sorted tokens mostly lead to the same place.
  struct Run {
    Numbers tokens;
    std::size_t list;
  };

  std::vector<List> lists_;
  std::vector<Run> runs_;
  std::unordered_map<const Node*, std::size_t> places_;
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
Groups TokenGroups::of(Node* state, bool has_many_states) {
  if (Node* top = top_of(state); top->term != nullptr && !top->is_nullable()) {
    const Groups& groups = inside(with_fewer_rounds(store_, top));
    if (groups.others.size() <= kMaxOthers) return groups;
  }
  return by_states(state, has_many_states);
}

const Groups& TokenGroups::inside(Node* term) {
  if (const Groups* known = by_term_.find(term->serial)) return *known;
  Sorter sorter;
  std::vector<Token> others;
  const auto step = [&](Node* from, Byte byte) {
    return from->is_nullable() ? store_.nothing : after(store_, from, byte);
  };
  sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), term, step, [&](Branch branch, Node* rest) {
    sorter.add(vocabulary_.tokens_at(branch), rest);
    if (!rest->is_nullable() || others.size() > kMaxOthers) return;
    const Numbers longer = vocabulary_.tokens_between(branch + 1, vocabulary_.end_of(branch));
    others.insert(others.end(), longer.begin(), longer.end());
  });
  Arena& arena = store_.arena;
  const std::span<Group> lists = sorter.finish(arena);
  for (Group& group : lists) group.reached = nullptr;
  return *by_term_.add(term->serial, arena.make(Groups{.lists = lists, .others = arena.copy(others)}));
}

// Visits what a sweep would, with no table for each state.
template <class Visit>
void TokenGroups::walk_below(Branch branch, Node* state, const Visit& visit) {
  const Work::Level level(store_.work);
  for (Branch child = branch + 1; child < vocabulary_.end_of(branch); child = vocabulary_.end_of(child)) {
    Node* reached = states_.step_in_passing(state, static_cast<Byte>(vocabulary_.at(child).byte));
    if (reached == store_.nothing) continue;
    if (!visit(child, reached)) walk_below(child, reached, visit);
  }
}

// Whether every plain character leads from `state` back to it, as inside a string.
bool TokenGroups::takes_any_plain_text(Node* state) {
  if (states_.step(state, 'a') != state) return false;
  using Place = std::pair<Node*, Node*>;  // A state, and what is left of the character.
  std::vector<Place> places{{state, term_of(store_, Kind::Chars, kPlainCharacters, {})}};
  for (std::size_t at = 0; at < places.size(); ++at) {
    const Place from = places[at];
    const bool strays = from.second->term->first.any_of([&](Byte byte) {
      store_.work.spend(4 + places.size());
      const Place next{states_.step(from.first, byte), derive(store_, from.second, byte)};
      if (next.second == store_.blank) return next.first != state;
      if (std::ranges::find(places, next) == places.end()) places.push_back(next);
      return false;
    });
    if (strays) return false;
  }
  return true;
}

Groups TokenGroups::by_states(Node* state, bool has_many_states) {
  Sorter sorter;
  // Where a token may also be taken as a whole, its bytes tell only a part of where it leads.
  const bool has_token_threads = !states_.expand(state).token_threads.empty();
  std::vector<Node*> by_bytes(has_token_threads ? 32 * vocabulary_.words() : 0, store_.nothing);
  std::unordered_map<Node*, bool> takes_any;
  // Says whether it has sorted the tokens below the branch too.
  const auto visit = [&](Branch branch, Node* reached) {
    bool is_whole = false;
    if (!has_many_states && vocabulary_.branches_below(branch) > kFewBranches &&
        vocabulary_.has_only_plain_tokens(branch)) {
      const auto [known, is_new] = takes_any.try_emplace(reached);
      if (is_new) known->second = takes_any_plain_text(reached);
      is_whole = known->second;
    }
    const Numbers tokens =
        vocabulary_.tokens_between(branch, is_whole ? vocabulary_.end_of(branch) : branch + 1);
    if (has_token_threads) {
      for (const Token token : tokens) by_bytes[token] = reached;
    } else {
      sorter.add(tokens, reached);
    }
    return is_whole;
  };
  if (has_many_states) {
    walk_below(kRoot, state, visit);
  } else {
    const auto step = [&](Node* from, Byte byte) { return states_.step(from, byte); };
    sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), state, step, visit);
  }
  std::vector<Token> every_token(by_bytes.size());
  for (Token token = 0; token < by_bytes.size(); ++token) {
    every_token[token] = token;
    Node* reached = states_.with_whole_token(state, token, by_bytes[token]);
    if (reached != store_.nothing) sorter.add(Numbers(every_token).subspan(token, 1), reached);
  }
  return {.lists = sorter.finish(store_.arena), .others = {}};
}

}  // namespace core
