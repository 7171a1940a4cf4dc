#include "budgets/endings.h"

#include <queue>
#include <tuple>
#include <unordered_set>

#include "grammar/objects.h"
#include "grammar/symbols.h"
#include "terms/characters.h"
#include "terms/liveness.h"

namespace core {
namespace {

std::size_t characters_in(const std::string& text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

std::optional<Token> whole_token_at(std::string_view text) {
  if (text.size() < kWholeTokenBytes || text[0] != '\xFF') return std::nullopt;
  Token token = 0;
  for (const char byte : text.substr(1, kWholeTokenBytes - 1))
    token = (token << 6) | (static_cast<Byte>(byte) & 0x3FU);
  return token;
}

Endings::Text Endings::whole_token(const Node* symbol) const {
  const Numbers choices = is_negated(symbol) ? vocabulary_.sorted_tokens() : symbol->numbers.subspan(1);
  const auto token = std::ranges::find_if(choices, [&](Token each) { return matches(symbol, each); });
  if (token == choices.end()) return std::nullopt;
  std::string text = "\xFF";
  for (const unsigned shift : {18U, 12U, 6U, 0U})
    text += static_cast<char>(0x80U | ((*token >> shift) & 0x3FU));
  return text;
}

bool Endings::write(Node* node, std::string& text) {
  open_rules_.clear();
  return append(node, text);
}

std::vector<Node*> Endings::starts_of(Node* top, std::size_t most) {
  while (top->kind == Kind::Rule && body_of(store_, top)->term != nullptr) top = body_of(store_, top);
  if (top->kind == Kind::Keys) return Object(store_, top).likely_keys(most);
  std::vector<Node*> starts{top};
  if (top->kind == Kind::Alt && top->parts.size() <= most) {
    std::ranges::copy_if(top->parts, std::back_inserter(starts),
                         [](const Node* option) { return option->kind == Kind::Text; });
  }
  return starts;
}

bool Endings::append(Node* node, std::string& text) {
  const Work::Level level(store_.work);
  if (node->shortest > kMaxText) return false;
  for (; (node->kind == Kind::Then || node->kind == Kind::Seq) && !node->is_nullable();
       node = node->parts[1]) {
    if (!append(node->parts[0], text)) return false;
  }
  if (node->is_nullable()) return true;
  const std::span<char>* known = known_.find(node->serial);
  if (known == nullptr) {
    const std::size_t met_before = std::exchange(outermost_met_, SIZE_MAX);
    const Text found = find(node);
    const bool holds_anywhere = outermost_met_ >= open_rules_.size();
    outermost_met_ = std::min(outermost_met_, met_before);
    if (!found) return false;
    if (!holds_anywhere) {
      store_.work.spend(found->size() / 4);
      text += *found;
      return true;
    }
    known = known_.add(node->serial, store_.arena.make(store_.arena.copy(*found)));
  }
  store_.work.spend(known->size() / 4);
  text.append(known->data(), known->size());
  return true;
}

Endings::Text Endings::find(Node* node) {
  std::string text;
  switch (node->kind) {
    case Kind::Text:
      return std::string(node->numbers.begin(), node->numbers.end());
    case Kind::Chars: {
      const std::vector<Byte> bytes = example_character(node->numbers);
      return std::string(bytes.begin(), bytes.end());
    }
    case Kind::Alt:
    case Kind::Either:
      return shortest_option(node->parts);
    case Kind::Both:
      return search(node);
    case Kind::Tokens:
      return whole_token(node);
    case Kind::Keys:
      return append(Object(store_, node).soonest_key(), text) ? Text(text) : std::nullopt;
    case Kind::Members:
      for (Node* symbol : Object(store_, node).ending()) {
        if (!append(symbol, text)) return std::nullopt;
      }
      return text;
    case Kind::Rule: {
      // A rule that is as short through itself is as short without.
      store_.work.spend(open_rules_.size());
      if (const auto open = std::ranges::find(open_rules_, node); open != open_rules_.end()) {
        outermost_met_ = std::min(outermost_met_, static_cast<std::size_t>(open - open_rules_.begin()));
        return std::nullopt;
      }
      open_rules_.push_back(node);
      const bool is_found = append(body_of(store_, node), text);
      open_rules_.pop_back();
      return is_found ? Text(text) : std::nullopt;
    }
    default: {
      std::string round;
      if (!append(node->parts[0], round)) return std::nullopt;
      store_.work.spend(std::uint64_t{node->low()} * round.size() / 4);
      for (std::uint32_t count = 0; count < node->low(); ++count) text += round;
      return text;
    }
  }
}

Endings::Text Endings::shortest_option(Parts options) {
  store_.work.spend(4 * options.size());
  std::vector<Node*> sorted(options.begin(), options.end());
  std::ranges::sort(sorted, {}, &Node::shortest);
  Text best;
  for (Node* option : sorted) {
    // A begun character counts in `shortest`, and not here.
    if (best &&
        option->shortest > characters_in(*best) + ((best->empty() || (best->front() & 0xC0) != 0x80) ? 0 : 1))
      break;
    std::string text;
    if (!append(option, text)) continue;
    if (!best || std::pair(characters_in(text), std::string_view(text)) <
                     std::pair(characters_in(*best), std::string_view(*best)))
      best = std::move(text);
  }
  return best;
}

// A* over the derivatives of an intersection. Among equals the deepest goes first, and then the earliest.
Endings::Text Endings::search(Node* term) {
  struct Way {
    Node* term;
    std::size_t parent;
    std::int64_t characters;
    Byte byte;
  };
  std::vector<Way> ways{{.term = term, .parent = 0, .characters = 0, .byte = 0}};
  using Rank = std::tuple<std::int64_t, std::int64_t, std::size_t>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> frontier;
  std::unordered_set<const Node*> seen;
  for (frontier.emplace(0, 0, 0); !frontier.empty();) {
    std::size_t at = std::get<2>(frontier.top());
    frontier.pop();
    const Way way = ways[at];
    // A longer known text may not be the one that the search would find, and the cache must not decide.
    const std::span<char>* known = known_.find(way.term->serial);
    if (way.term->kind != Kind::Both || way.term->is_nullable() ||
        (known != nullptr && known->size() == way.term->shortest)) {
      std::string text;
      for (; at > 0; at = ways[at].parent) text += static_cast<char>(ways[at].byte);
      std::ranges::reverse(text);
      return append(way.term, text) ? Text(text) : std::nullopt;
    }
    if (!seen.insert(way.term).second) continue;
    const auto extend = [&](Byte byte) {
      store_.work.spend(30);
      Node* rest = after(store_, way.term, byte);
      if (rest == store_.nothing) return;
      // A character of several bytes counts as several, as it may in tokens.
      ways.push_back({.term = rest, .parent = at, .characters = way.characters + 1, .byte = byte});
      frontier.emplace(way.characters + 1 + rest->shortest, -way.characters, ways.size() - 1);
    };
    std::ranges::for_each(std::array<Byte, 4>{'a', '0', 'A', ' '}, extend);
    (way.term->term->cuts & way.term->term->first).for_each(extend);
  }
  return std::nullopt;
}

}  // namespace core
