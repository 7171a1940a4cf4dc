#include "masks/sieve.h"

#include <unordered_set>

#include "grammar/symbols.h"
#include "masks/sweep.h"
#include "terms/liveness.h"

namespace core {
namespace {

constexpr unsigned kFrontDepth = 5;
// After this much work a sweep makes no new move, which only leaves more branches open.
constexpr std::uint64_t kMaxWorkOnMoves = 200'000;

// False only if no text of `symbol` is made of `bytes` alone.
bool may_be_made_of(const Node* symbol, const ByteSet& bytes) {
  return symbol->term == nullptr || symbol->is_nullable() || !(symbol->term->first & bytes).empty();
}

}  // namespace

Sifted Sieve::sift(Node* state) {
  const Pass& pass = pass_through(front_of(state));
  const ByteSet possible = bytes_after(state, pass.taken);
  Sifted sifted{.allowed = pass.allowed, .growth = pass.growth, .open = {}};
  store_.work.spend(pass.refused.size());
  for (const auto& [byte, branch] : pass.refused) {
    if (possible.has(byte)) sifted.open.push_back(branch);
  }
  return sifted;
}

// A stack with no rule or loop near its top is left out, since scans serve it well.
Node* Sieve::front_of(Node* state, unsigned depth) {
  store_.work.spend(2);
  if (state->kind == Kind::Rule || state->kind == Kind::Loop) return state;
  if (depth == kFrontDepth) return store_.nothing;
  if (state->kind == Kind::Then) {
    Node* top = state->parts[0];
    if (top->term == nullptr) return front_of(top, depth + 1);
    return then(store_, top, front_of(state->parts[1], depth + 1));
  }
  if (state->kind != Kind::Either) return store_.nothing;
  std::vector<Node*> fronts;
  for (Node* stack : state->parts) fronts.push_back(front_of(stack, depth + 1));
  return either(store_, fronts);
}

const Sieve::Pass& Sieve::pass_through(Node* front) {
  if (const Pass* known = known_.find(front->serial)) return *known;
  const std::uint64_t work_at_most = store_.work.spent_on_token() + kMaxWorkOnMoves;
  std::uint32_t most_pushed = 0;
  const auto step = [&](Node* from, Byte byte) {
    if (store_.work.spent_on_token() > work_at_most) return store_.nothing;
    Node* next = states_.step(from, byte);
    if (next == store_.nothing) return next;
    for (Node* stack : stacks_of(next))
      most_pushed = std::max(most_pushed, stack->shortest + hidden_length(store_, top_of(stack)));
    return front_of(next);
  };

  Pass pass;
  std::vector<std::uint32_t> bits(vocabulary_.words());
  std::vector<Exit> refused;
  std::uint32_t longest = 0;
  // The sweep goes in order, so the branches that it has jumped over are those that it refused.
  Branch expected = kRoot + 1;
  const auto refuse_up_to = [&](Branch end) {
    for (; expected < end; expected = vocabulary_.end_of(expected))
      refused.push_back({.byte = static_cast<Byte>(vocabulary_.at(expected).byte), .branch = expected});
  };
  sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), front, step, [&](Branch branch, const Node*) {
    refuse_up_to(branch);
    expected = branch + 1;
    pass.taken.add(static_cast<Byte>(vocabulary_.at(branch).byte));
    longest = std::max<std::uint32_t>(longest, vocabulary_.at(branch).depth);
    for (const Token token : vocabulary_.tokens_at(branch)) set_bit(bits, token);
  });
  refuse_up_to(vocabulary_.end_of(kRoot));

  Arena& arena = store_.arena;
  if (longest > 0) pass.allowed = arena.make(TokenSet{.bits = arena.copy(bits), .removed = {}});
  pass.growth = capped(std::uint64_t{longest} * most_pushed);
  pass.refused = arena.copy(refused);
  return *known_.add(front->serial, arena.make(pass));
}

// Every byte that `state` may read after a text of `taken` bytes alone, and perhaps some more.
ByteSet Sieve::bytes_after(Node* state, const ByteSet& taken) {
  ByteSet possible;
  std::unordered_set<const Node*> seen;
  for (std::vector<Node*> pending{state}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    store_.work.spend(8);
    if (!seen.insert(node).second) continue;
    switch (node->kind) {
      case Kind::Text:
        for (const std::uint32_t byte : node->numbers) {
          possible.add(static_cast<Byte>(byte));
          if (!taken.has(static_cast<Byte>(byte))) break;
        }
        break;
      case Kind::Chars:
        possible |= node->term->first;
        if ((node->term->first & taken).any_of([](Byte byte) { return byte >= 0x80; }))
          possible.add_range(0x80, 0xBF);  // The later bytes of a character.
        break;
      case Kind::Seq:
      case Kind::Then:
        for (Node* part : node->parts) {
          pending.push_back(part);
          if (!may_be_made_of(part, taken)) break;
        }
        break;
      case Kind::Rule:
        pending.push_back(body_of(store_, node));
        break;
      case Kind::Members:
      case Kind::Keys:
        possible.add_range(0, 0xFF);
        return possible;
      default:
        pending.insert(pending.end(), node->parts.begin(), node->parts.end());
    }
  }
  return possible;
}

}  // namespace core
