#include "terms/widening.h"

#include "terms/terms.h"

namespace core {
namespace {

constexpr std::uint32_t kRoomToEnd = 32;  // For what a pattern still needs after the longest token.

// `term` with `change` applied to its parts. What a term excludes stays as it is, so if `change` only adds
// texts, or only drops them, then so does this. Parts for which `applies` is false are left alone.
template <class Change>
Node* rebuilt(Store& store, Node* term, bool TermFacts::* applies, Change change) {
  const Work::Level level(store.work);
  std::vector<Node*> parts;
  if (term->kind == Kind::Seq) {
    for (; term->kind == Kind::Seq && term->term->*applies; term = term->parts[1])
      parts.push_back(term->parts[0]);
    Node* tail = change(store, term);
    for (std::size_t place = parts.size(); place-- > 0;) tail = seq(store, change(store, parts[place]), tail);
    return tail;
  }
  for (Node* part : term->parts)
    parts.push_back(term->kind == Kind::Both && parts.empty() ? part : change(store, part));
  if (term->kind == Kind::Repeat) return repeat(store, parts[0], term->low(), term->high());
  return term->kind == Kind::Alt ? alt(store, parts) : both(store, parts);
}

bool is_far_count(const Store& store, const Node* term) {
  return term->kind == Kind::Repeat && term->high() != kEndless &&
         term->high() - term->low() > reach_of(store, term->parts[0]);
}

}  // namespace

Node* uncounted(Store& store, Node* term) {
  TermFacts& facts = *term->term;
  if (!facts.has_far_count) return term;
  if (facts.uncounted == nullptr) {
    Node* wider = rebuilt(store, term, &TermFacts::has_far_count, uncounted);
    facts.uncounted =
        is_far_count(store, wider) ? repeat(store, wider->parts[0], wider->low(), kEndless) : wider;
  }
  return facts.uncounted;
}

Node* with_near_counts(Store& store, Node* term) {
  if (!term->term->has_far_count) return term;
  Node* near = rebuilt(store, term, &TermFacts::has_far_count, with_near_counts);
  if (!is_far_count(store, near)) return near;
  Node* item = near->parts[0];
  return repeat(store, item, near->low(),
                std::min(near->high(), near->low() + reach_of(store, item) + kRoomToEnd));
}

Node* with_near_minimum(Store& store, Node* term) {
  const bool has_tail = term->kind == Kind::Seq && !term->parts.empty();
  const Node* head = has_tail ? term->parts[0] : term;
  if (head->kind != Kind::Repeat || head->low() < 2) return term;
  const std::uint32_t reach = reach_of(store, head->parts[0]);
  if (head->low() <= reach) return term;
  return seq(store, repeat(store, head->parts[0], reach, kEndless), has_tail ? term->parts[1] : store.blank);
}

Node* without_excluded_words(Store& store, Node* term) {
  if (!term->term->excludes_words) return term;
  Node* wider = rebuilt(store, term, &TermFacts::excludes_words, without_excluded_words);
  if (wider->kind != Kind::Both) return wider;
  std::vector<Node*> endless;
  std::ranges::copy_if(options_of(wider->parts[0]), std::back_inserter(endless),
                       [](const Node* option) { return option->term->longest == kEndless; });
  std::vector<Node*> parts(wider->parts.begin(), wider->parts.end());
  parts[0] = alt(store, endless);
  return both(store, parts);
}

}  // namespace core
