#include "masks/plain_tokens.h"

#include <unordered_set>

#include "terms/liveness.h"
#include "terms/terms.h"

namespace core {
namespace {

constexpr std::size_t kMaxPlainTerms = 200;  // With more, finding out costs as much as the pass.

}  // namespace

std::optional<PlainTokens::Fit> PlainTokens::fit(Node* term) {
  if (!term->term->first.has(' ') || !term->term->first.has('~')) return std::nullopt;
  Fit fit{.bits = {}, .most_left = term->shortest, .may_end = false};
  std::unordered_set<Node*> seen{term};
  std::vector<Node*> level{term};  // What is left after each text of `length` plain characters.
  for (std::size_t length = 0; length < vocabulary_.longest(); ++length) {
    std::vector<Node*> next;
    for (Node* each : level) std::ranges::copy(successors(each), std::back_inserter(next));
    store_.work.spend(8 * next.size());
    sort_as_set(next);
    if (next[0] == store_.nothing) {
      // A longer token could leave the term wherever that may end.
      if (next.size() > 1 || fit.may_end) return std::nullopt;
      fit.bits = vocabulary_.plain_tokens(length);
      return fit;
    }
    const std::size_t seen_before = seen.size();
    for (Node* each : next) {
      seen.insert(each);
      fit.most_left = std::max(fit.most_left, each->ample_length());
      fit.may_end |= each->is_nullable();
    }
    if (seen.size() == seen_before) break;  // No longer text leads anywhere new.
    if (seen.size() > kMaxPlainTerms) return std::nullopt;
    level = std::move(next);
  }
  fit.bits = vocabulary_.plain_tokens(vocabulary_.longest());
  return fit;
}

Parts PlainTokens::successors(Node* term) {
  if (const Parts* known = known_.find(term->serial)) return *known;
  std::vector<Node*> found;
  add_successors(term, term_of(store_, Kind::Chars, kPlainCharacters, {}), found);
  sort_as_set(found);
  return *known_.add(term->serial, store_.arena.make<Parts>(store_.arena.copy(found)));
}

void PlainTokens::add_successors(Node* term, Node* character, std::vector<Node*>& found) {
  if (character == store_.blank || term == store_.nothing) return found.push_back(term);
  ByteSet cuts = character->term->cuts;
  cuts |= term->term->cuts;
  (cuts & character->term->first).for_each([&](Byte byte) {
    store_.work.spend(8);
    add_successors(after(store_, term, byte), derive(store_, character, byte), found);
  });
}

}  // namespace core
