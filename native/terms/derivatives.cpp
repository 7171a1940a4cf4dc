#include "terms/derivatives.h"

#include "terms/characters.h"
#include "terms/terms.h"

namespace core {
namespace {

Node* derive_seq(Store& store, Node* term, Byte byte) {
  if (!term->parts[0]->is_nullable()) return seq(store, derive(store, term->parts[0], byte), term->parts[1]);
  std::vector<Node*> options;
  for (; term->kind == Kind::Seq; term = term->parts[1]) {
    store.work.spend(4);
    options.push_back(seq(store, derive(store, term->parts[0], byte), term->parts[1]));
    if (!term->parts[0]->is_nullable()) return alt(store, options);
  }
  options.push_back(derive(store, term, byte));
  return alt(store, options);
}

Node* derive_anew(Store& store, Node* term, Byte byte) {
  const Work::Level level(store.work);
  store.work.spend(term->numbers.size() + (2 * term->parts.size()));
  std::vector<Node*> parts;
  switch (term->kind) {
    case Kind::Text:
      return text(store, term->numbers.subspan(1));
    case Kind::Chars: {
      const std::vector<std::uint32_t> rest = characters_after(term->numbers, byte);
      return rest.empty() ? store.blank : term_of(store, Kind::Chars, rest, {});
    }
    case Kind::Seq:
      return derive_seq(store, term, byte);
    case Kind::Repeat:
      return seq(store, derive(store, term->parts[0], byte),
                 repeat(store, term->parts[0], one_less(term->low()), one_less(term->high())));
    case Kind::Alt:
      for (Node* option : term->parts) {
        if (option->term->first.has(byte)) parts.push_back(derive(store, option, byte));
      }
      return alt(store, parts);
    default:
      for (Node* part : term->parts) parts.push_back(derive(store, part, byte));
      return both(store, parts);
  }
}

}  // namespace

Node* derive(Store& store, Node* term, Byte byte) {
  TermFacts& facts = *term->term;
  if (!facts.first.has(byte)) return store.nothing;
  if (facts.derivatives == nullptr) facts.derivatives = store.arena.array<Node*>(facts.cuts.size()).data();
  Node*& known = facts.derivatives[facts.cuts.count_up_to(byte) - 1];
  if (known == nullptr) known = derive_anew(store, term, byte);
  return known;
}

}  // namespace core
