#include "grammar/symbols.h"

#include "grammar/objects.h"
#include "terms/terms.h"

namespace core {
namespace {

bool is_star(const Node* node) {
  return (node->kind == Kind::Loop || node->kind == Kind::Repeat) && node->low() == 0 &&
         node->high() == kEndless;
}

Node* joined(Store& store, Parts parts, Node* (*join)(Store&, Node*, Node*)) {
  Node* tail = store.blank;
  for (std::size_t place = parts.size(); place-- > 0;) tail = join(store, parts[place], tail);
  return tail;
}

Node* load_anew(Store& store, Node* source, const Grammar& grammar, std::uint32_t index) {
  const Work::Level level(store.work);
  const auto [kind, numbers, entries] = grammar.entry(index);
  if (kind == Kind::Members) return Object::start(store, source, index);
  std::vector<Node*> parts;
  parts.reserve(entries.size());
  for (const std::uint32_t entry : entries) parts.push_back(load(store, source, entry));
  switch (kind) {
    case Kind::Text:
      return text(store, numbers);
    case Kind::Chars: {
      std::vector<std::uint32_t> whole{0};
      whole.insert(whole.end(), numbers.begin(), numbers.end());
      return term_of(store, Kind::Chars, whole, {});
    }
    case Kind::Seq:
      return joined(store, parts, seq);
    case Kind::Alt:
      return alt(store, parts);
    case Kind::Repeat:
      return repeat(store, parts[0], numbers[0], numbers[1]);
    case Kind::Both:
      return both(store, parts);
    case Kind::Then:
      return joined(store, parts, then);
    case Kind::Either:
      return either(store, parts);
    case Kind::Loop:
      return loop(store, parts[0], numbers[0], numbers[1]);
    case Kind::Rule:
      return store.intern_symbol(Kind::Rule, std::array{numbers[1]}, std::array{source}, numbers[0]);
    case Kind::Mark:
      return store.intern_symbol(Kind::Mark, numbers, {}, 0);
    case Kind::Tokens:
      return store.intern_symbol(Kind::Tokens, numbers, {}, 1);
    default:
      return root_of(store, grammar.parts()[numbers[0]]);
  }
}

}  // namespace

Node* then(Store& store, Node* top, Node* rest) {
  if (top == store.nothing || rest == store.nothing) return store.nothing;
  if (rest == store.blank) return top;
  // Nothing is pushed for the end of a rule, and `x* x*` is `x*`. So right recursion does not grow a stack.
  if (top == store.blank || (is_star(top) && top_of(rest) == top)) return rest;
  return store.intern_symbol(Kind::Then, {}, std::array{top, rest},
                             capped(std::uint64_t{top->shortest} + rest->shortest));
}

Node* either(Store& store, Parts options) {
  if (options.size() < 2) return options.empty() ? store.nothing : options[0];
  const auto is_stack = [&](const Node* option) {
    return option->kind != Kind::Either && option != store.nothing;
  };
  if (options.size() == 2 && options[0] != options[1] && std::ranges::all_of(options, is_stack)) {
    const auto [older, newer] = std::ranges::minmax(options[0], options[1], {}, &Node::serial);
    return store.intern_symbol(Kind::Either, {}, std::array{older, newer},
                               std::min(older->shortest, newer->shortest));
  }
  const std::vector<Node*> set = flat_set(store, Kind::Either, options);
  if (set.size() < 2) return set.empty() ? store.nothing : set[0];
  return store.intern_symbol(Kind::Either, {}, set, std::ranges::min(set, {}, &Node::shortest)->shortest);
}

Node* loop(Store& store, Node* body, std::uint32_t low, std::uint32_t high) {
  if (body == store.nothing && low > 0) return store.nothing;
  if (body == store.nothing || body == store.blank || high == 0) return store.blank;
  if (body->is_nullable()) low = 0;
  return store.intern_symbol(Kind::Loop, std::array{low, high}, std::array{body},
                             capped(std::uint64_t{low} * body->shortest));
}

Node* load(Store& store, Node* source, std::uint32_t entry) {
  Source& known = store.source(source);
  if (known.loaded[entry] == nullptr) known.loaded[entry] = load_anew(store, source, *known.grammar, entry);
  return known.loaded[entry];
}

Node* root_of(Store& store, const std::shared_ptr<const Grammar>& grammar) {
  return load(store, store.source_node(grammar), grammar->size() - 1);
}

}  // namespace core
