#include "budgets.h"

#include "sweep.h"

namespace core {
namespace {

constexpr std::int64_t kTokensPerCharacter = 4;
// For intersections, whose least length is an estimate, and for texts that split in another way when joined.
constexpr std::int64_t kMargin = 16;

}  // namespace

std::uint32_t Budgets::need(Node* state) {
  if (const std::uint32_t* known = needs_.find(state->serial)) return *known;
  std::uint32_t least = kEndless;
  for (const std::string& text : endings_.of(state)) {
    store_.work.spend(2 * text.size());
    least = std::min(least, vocabulary_.count_tokens(text) + 1);
  }
  return *needs_.add(state->serial, store_.arena.make(least));
}

Budgets::Outlook& Budgets::outlook_of(Node* state) {
  if (Outlook* known = outlooks_.find(state->serial)) return *known;
  const Gathered& gathered = rows_.gather(state);
  std::vector<Lead> leads = gathered.leads;
  std::ranges::sort(leads, std::greater(),
                    [](const Lead& lead) { return std::pair(lead.state->serial, lead.characters); });
  leads.erase(std::ranges::unique(leads, {}, &Lead::state).begin(), leads.end());
  Outlook outlook;
  outlook.has_many_states = gathered.has_many_states;
  outlook.leads = store_.arena.copy(leads);
  for (const auto& [characters, rest] : leads) {
    outlook.most_by_lengths =
        std::max(outlook.most_by_lengths, kTokensPerCharacter * (std::int64_t{characters} + rest->shortest));
  }
  return *outlooks_.add(state->serial, store_.arena.make(outlook));
}

bool Budgets::may_ban(Node* state, std::int64_t left) {
  Outlook& outlook = outlook_of(states_.representative(state));
  if (left > outlook.most_by_lengths + kMargin) return false;
  if (outlook.most_by_endings < 0) {
    std::int64_t most = 0;
    for (const auto& [characters, rest] : outlook.leads)
      most = std::max(most, (kTokensPerCharacter * characters) + need(rest));
    outlook.most_by_endings = most;
  }
  return left <= outlook.most_by_endings + kMargin;
}

// Visits what a sweep would, with no table for each state.
template <class Visit>
void Budgets::walk_below(Branch branch, Node* state, const Visit& visit) {
  const Work::Level level(store_.work);
  for (Branch child = branch + 1; child < vocabulary_.end_of(branch); child = vocabulary_.end_of(child)) {
    Node* reached = states_.step_in_passing(state, static_cast<Byte>(vocabulary_.at(child).byte));
    if (reached == store_.nothing) continue;
    visit(child, reached);
    walk_below(child, reached, visit);
  }
}

void Budgets::find_costs(Node* state, Outlook& outlook) {
  std::vector<Cost> costs;
  const Node* last = nullptr;
  std::uint32_t last_need = 0;
  const auto add_cost = [&](Token token, Node* reached) {
    if (reached != last) last_need = need(reached);
    last = reached;
    costs.push_back({.token = token, .need = last_need});
  };
  // Where a token may also be taken as a whole, its bytes tell only a part of where it leads.
  const bool has_token_threads = !states_.expand(state).token_threads.empty();
  std::vector<Node*> by_bytes(has_token_threads ? 32 * vocabulary_.words() : 0, store_.nothing);
  const auto visit = [&](Branch branch, Node* reached) {
    for (const Token token : vocabulary_.tokens_at(branch)) {
      if (has_token_threads) {
        by_bytes[token] = reached;
      } else {
        add_cost(token, reached);
      }
    }
  };
  if (outlook.has_many_states) {
    walk_below(kRoot, state, visit);
  } else {
    const auto step = [&](Node* from, Byte byte) { return states_.step(from, byte); };
    sweep(store_, vocabulary_, vocabulary_.steps_from(kRoot), state, step, visit);
  }
  for (Token token = 0; token < by_bytes.size(); ++token) {
    Node* reached = states_.with_whole_token(state, token, by_bytes[token]);
    if (reached != store_.nothing) add_cost(token, reached);
  }
  // Inside a string most tokens have one cost, which Boyer and Moore's vote finds.
  std::size_t votes = 0;
  for (const Cost& cost : costs) {
    if (votes == 0) outlook.usual_need = cost.need;
    votes = cost.need == outlook.usual_need ? votes + 1 : votes - 1;
  }
  std::erase_if(costs, [&](const Cost& cost) { return cost.need == outlook.usual_need; });
  outlook.unusual = store_.arena.copy(costs);
  outlook.has_costs = true;
}

bool Budgets::ban(Node* state, std::int64_t left, Bits row) {
  state = states_.representative(state);
  Outlook& outlook = outlook_of(state);
  if (!outlook.has_costs) find_costs(state, outlook);
  const auto fits = [&](std::uint32_t need) { return need != kEndless && need < left; };
  const std::vector<std::uint32_t> before(row.begin(), row.end());
  if (!fits(outlook.usual_need)) std::ranges::fill(row, 0);
  for (const auto& [token, need] : outlook.unusual) {
    if (!fits(need)) {
      clear_bit(row, token);
    } else if (has_bit(before, token)) {
      set_bit(row, token);
    }
  }
  return !std::ranges::equal(before, row);
}

}  // namespace core
