#include "budgets/budgets.h"

#include "grammar/symbols.h"
#include "terms/liveness.h"

namespace core {
namespace {

constexpr std::int64_t kBytesPerCharacter = 4;
// For the stop token, and for texts that split in another way when joined.
constexpr std::int64_t kMargin = 16;

}  // namespace

Budgets::Outlook& Budgets::outlook_of(Node* state) {
  if (Outlook* known = outlooks_.find(state->serial)) return *known;
  Node* same = states_.representative(state);
  return *outlooks_.add(state->serial, same == state ? store_.arena.make<Outlook>() : &outlook_of(same));
}

bool Budgets::may_ban(Node* state, std::int64_t left, const std::shared_ptr<const Grammar>& grammar) {
  Outlook& outlook = outlook_of(state);
  state = states_.representative(state);
  if (outlook.basis == Basis::Nothing) {
    outlook.most = most_by_lengths(state, tokens_per_character(grammar));
    outlook.basis = Basis::Lengths;
  }
  if (outlook.basis == Basis::Lengths && left <= outlook.most) {
    outlook.most = std::min(outlook.most, most_by_endings(state, tokens_per_character(grammar)));
    outlook.basis = Basis::Endings;
  }
  if (outlook.basis == Basis::Endings && left <= outlook.most) {
    find_costs(state, outlook);
    outlook.basis = Basis::Tokens;
  }
  return left <= outlook.most;
}

// For each character of a least length. It is more than a character's bytes where an intersection has no
// text as short as its parts suggest, as with `(aaa)+` and `(aaaaa)+`.
std::int64_t Budgets::tokens_per_character(const std::shared_ptr<const Grammar>& grammar) {
  Node* source = store_.source_node(grammar);
  if (const std::int64_t* known = rates_.find(source->serial)) return *known;
  const Work::Level level(store_.work);
  std::int64_t rate = kBytesPerCharacter;
  for (const auto& part : grammar->parts()) {
    if (part != nullptr) rate = std::max(rate, tokens_per_character(part));
  }
  for (const std::uint32_t entry : grammar->intersections()) {
    Node* term = load(store_, source, entry);
    const std::int64_t length = length_of_a_text(store_, term);
    if (length == 0 || length == kEndless) continue;
    rate = std::max(rate, ((kBytesPerCharacter * length) + term->shortest - 1) / term->shortest);
  }
  return *rates_.add(source->serial, store_.arena.make(std::min<std::int64_t>(rate, kLongest)));
}

std::int64_t Budgets::most_by_lengths(Node* state, std::int64_t rate) {
  std::int64_t most = 0;
  for (const auto& [characters, rest] : rows_.gather(state).leads) {
    std::uint32_t hidden = 0;
    for (Node* stack : stacks_of(rest)) hidden = std::max(hidden, hidden_length(store_, top_of(stack)));
    most = std::max(most, std::int64_t{characters} + hidden + rest->shortest);
  }
  return (rate * capped(static_cast<std::uint64_t>(most))) + kMargin;
}

std::int64_t Budgets::most_by_endings(Node* state, std::int64_t rate) {
  std::int64_t most = 0;
  for (const auto& [characters, rest] : rows_.gather(state).leads)
    most = std::max(most, (rate * characters) + needs.at_most(rest));
  return most + kMargin;
}

void Budgets::find_costs(Node* state, Outlook& outlook) {
  const Groups groups = groups_.of(state, rows_.gather(state).has_many_states);
  std::vector<Cost> costs;
  const auto add_cost = [&](const Group& group) {
    Node* reached =
        group.reached != nullptr ? group.reached : states_.after_token(state, vocabulary_, group.tokens[0]);
    if (reached != store_.nothing) costs.push_back({.need = needs.of(reached), .tokens = group.tokens});
  };
  std::ranges::for_each(groups.lists, add_cost);
  for (std::size_t at = 0; at < groups.others.size(); ++at)
    add_cost({.tokens = groups.others.subspan(at, 1)});

  const std::uint32_t most = costs.empty() ? 0 : std::ranges::max(costs, {}, &Cost::need).need;
  outlook.usual_need = costs.empty() ? 0 : costs[0].need;
  std::erase_if(costs, [&](const Cost& cost) { return cost.need == outlook.usual_need; });
  outlook.unusual = store_.arena.copy(costs);
  outlook.most = most == kEndless ? INT64_MAX : most;
}

bool Budgets::ban(Node* state, std::int64_t left, Bits row) {
  const Outlook& outlook = outlook_of(state);
  const auto fits = [&](std::uint32_t need) { return need != kEndless && need < left; };
  const std::vector<std::uint32_t> before(row.begin(), row.end());
  const bool usual_fits = fits(outlook.usual_need);
  if (!usual_fits) std::ranges::fill(row, 0);
  for (const auto& [need, tokens] : outlook.unusual) {
    if (fits(need) == usual_fits) continue;
    for (const Token token : tokens) {
      if (usual_fits) {
        clear_bit(row, token);
      } else if (has_bit(before, token)) {
        set_bit(row, token);
      }
    }
  }
  return !std::ranges::equal(before, row);
}

}  // namespace core
