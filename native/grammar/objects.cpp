#include "grammar/objects.h"

#include <tuple>

#include "grammar/symbols.h"
#include "terms/terms.h"

namespace core {
namespace {

Node* members_in(Node* node) { return node->kind == Kind::Keys ? node->parts[0] : node; }

// Calls `visit` with each run of neighbours that have the same `group_of`.
template <class GroupOf, class Visit>
void for_each_run(Numbers items, GroupOf group_of, Visit visit) {
  while (!items.empty()) {
    std::size_t size = 1;
    while (size < items.size() && group_of(items[size]) == group_of(items[0])) ++size;
    visit(items.first(size));
    items = items.subspan(size);
  }
}

}  // namespace

Object::Object(Store& store, Node* source, Numbers fields)
    : store_(store),
      source_(source),
      fields_(fields),
      layout_(store.source(source).grammar->layout(fields[kEntry])) {
  store.work.spend(4);
}

Object::Object(Store& store, Node* node)
    : Object(store, members_in(node)->parts[0], members_in(node)->numbers) {
  node_ = node;
  members_ = members_in(node);
}

Node* Object::start(Store& store, Node* source, std::uint32_t entry) {
  const Layout& layout = store.source(source).grammar->layout(entry);
  std::vector<std::uint32_t> fields(kWritten + ((layout.keys.size() + 31) / 32));
  fields[kEntry] = entry;
  return Object(store, source, fields).with_fields(fields);
}

Node* Object::entry(std::uint32_t index) const { return load(store_, source_, index); }

Node* Object::with_fields(Numbers fields) const {
  Node* node = store_.intern(Kind::Members, fields, std::array{source_},
                             [&](Node& made) { made.shortest = Object(store_, source_, fields).shortest(); });
  return node->shortest == kEndless ? store_.nothing : node;
}

bool Object::may_take(std::uint32_t key) const {
  const Layout::Key& wanted = layout_.keys[key];
  if (is_written(key) || (wanted.waits_for != kEndless && !is_written(wanted.waits_for))) return false;
  if (wanted.is_required) return true;
  // The last place is kept for a key that meets the need.
  const std::uint32_t room = layout_.most_extras - fields_[kExtras];
  return room > 1 || (room == 1 && (fields_[kMet] | wanted.meets) == layout_.needs);
}

Node* Object::after(std::uint32_t key) const {
  const Layout::Key& taken = layout_.keys[key];
  std::vector<std::uint32_t> fields(fields_.begin(), fields_.end());
  fields[kNext] = kSeparator;
  fields[kMet] |= taken.meets;
  if (!taken.repeats) fields[kWritten + (key / 32)] |= 1U << (key % 32);
  const bool count_matters = fields[kExtras] < layout_.least_extras || layout_.most_extras != kEndless;
  if (!taken.is_required && count_matters) ++fields[kExtras];
  return with_fields(fields);
}

// The required keys that are left, and then the shortest extras that make up what else is lacking.
std::optional<std::vector<std::uint32_t>> Object::closing_keys() const {
  std::vector<std::uint32_t> keys;
  keys.reserve(layout_.required.size());
  store_.work.spend(layout_.required.size() / 2);
  for (const std::uint32_t key : layout_.required) {
    if (!is_written(key)) keys.push_back(key);
  }
  std::uint32_t lacking = layout_.least_extras - std::min(layout_.least_extras, fields_[kExtras]);
  std::uint32_t unmet = layout_.needs & ~fields_[kMet];
  if (fields_[kNext] == kMember && keys.empty()) lacking = std::max(lacking, 1U);
  if (lacking == 0 && unmet == 0) return keys;

  std::vector<std::uint32_t> extras;
  store_.work.spend(layout_.extras.size());
  for (const std::uint32_t key : layout_.extras) {
    if (unmet == 0 && extras.size() == lacking) break;
    if (!is_written(key)) extras.push_back(key);
  }
  while (lacking > 0 || unmet != 0) {
    store_.work.spend(4 + (extras.size() / 16));
    const auto found = std::ranges::find_if(
        extras, [&](std::uint32_t key) { return unmet == 0 || (layout_.keys[key].meets & unmet) != 0; });
    if (found == extras.end()) return std::nullopt;
    keys.push_back(*found);
    lacking = one_less(lacking);
    unmet &= ~layout_.keys[*found].meets;
    if (!layout_.keys[*found].repeats) extras.erase(found);
  }
  return keys;
}

bool Object::may_close() const {
  return fields_[kNext] != kMember && fields_[kExtras] >= layout_.least_extras &&
         (layout_.needs & ~fields_[kMet]) == 0 &&
         std::ranges::all_of(layout_.required, [&](std::uint32_t key) { return is_written(key); });
}

std::uint32_t Object::shortest() const {
  const auto keys = closing_keys();
  if (!keys) return kEndless;
  if (keys->empty()) return close()->shortest;
  std::uint64_t length = entry(layout_.close)->shortest;
  for (const std::uint32_t key : *keys) length += layout_.keys[key].shortest;
  const std::size_t separators = keys->size() - (fields_[kNext] == kSeparator ? 0 : 1);
  return capped(length + (separators * entry(layout_.separator)->shortest));
}

std::vector<Node*> Object::ending() const {
  const std::vector<std::uint32_t> keys = closing_keys().value_or(std::vector<std::uint32_t>());
  if (keys.empty()) return {close()};
  std::span<Node*>& later = store_.source(source_).later_members[fields_[kEntry]];
  if (later.empty()) later = store_.arena.array<Node*>(layout_.keys.size());
  std::vector<Node*> symbols;
  symbols.reserve(keys.size() + 1);
  for (const std::uint32_t key : keys) {
    if (later[key] == nullptr) later[key] = then(store_, entry(layout_.separator), whole_member(key));
    symbols.push_back(symbols.empty() && fields_[kNext] != kSeparator ? whole_member(key) : later[key]);
  }
  symbols.push_back(entry(layout_.close));
  return symbols;
}

Node* Object::whole_member(std::uint32_t key) const {
  std::vector<Node*> ways;
  for (const std::uint32_t index : layout_.keys[key].openings) {
    const Layout::Opening& opening = layout_.openings[index];
    ways.push_back(
        then(store_, entry(opening.lead), then(store_, text(store_, opening.text), entry(opening.tail))));
  }
  return either(store_, ways);
}

Node* Object::rest_of_member(std::uint32_t opening, std::size_t read) const {
  const Layout::Opening& way = layout_.openings[opening];
  return then(store_, text(store_, way.text.subspan(read)), then(store_, entry(way.tail), after(way.key)));
}

std::vector<std::uint32_t> Object::open_among(std::uint32_t begin, std::uint32_t end) const {
  std::vector<std::uint32_t> openings;
  openings.reserve(end - begin);
  store_.work.spend(end - begin);
  for (std::uint32_t index = begin; index < end; ++index) {
    if (may_take(layout_.openings[index].key)) openings.push_back(index);
  }
  return openings;
}

// `openings` have the same first `read` bytes, which end with `before`.
void Object::add_members(Numbers openings, std::uint32_t read, Node* before, Node* rest,
                         std::vector<Node*>& options) const {
  while (!openings.empty() && (openings.size() == 1 || layout_.openings[openings[0]].text.size() == read)) {
    options.push_back(then(store_, before, then(store_, rest_of_member(openings[0], read), rest)));
    openings = openings.subspan(1);
  }
  if (openings.empty()) return;
  // Enough for any one of them and all that the object needs besides.
  const std::uint64_t length = std::uint64_t{layout_.keys[layout_.openings[openings[0]].key].shortest} +
                               entry(layout_.separator)->shortest + members_->shortest;
  Node* keys = store_.intern_symbol(Kind::Keys, std::array{openings.front(), openings.back() + 1, read},
                                    std::array{members_}, capped(length));
  options.push_back(then(store_, before, then(store_, keys, rest)));
}

Object::Range Object::first_run(Range range) const {
  const std::uint32_t byte = text_of(range.begin)[range.read];
  const auto is_in_run = [&](std::uint32_t opening) { return text_of(opening)[range.read] == byte; };
  std::uint32_t end = range.begin;
  for (std::uint32_t limit = range.end; end < limit;) {  // The openings are sorted, so bisect.
    const std::uint32_t middle = end + ((limit - end) / 2);
    if (is_in_run(middle)) {
      end = middle + 1;
    } else {
      limit = middle;
    }
  }
  store_.work.spend(4);
  return {.begin = range.begin, .end = end, .read = range.read + 1};
}

bool Object::leads_on(std::uint32_t opening) const {
  const Layout::Opening& way = layout_.openings[opening];
  store_.work.spend(1);
  if (!may_take(way.key) || entry(way.tail) == store_.nothing || entry(layout_.close) == store_.nothing)
    return false;
  return (layout_.least_extras == 0 && layout_.needs == 0) || after(way.key) != store_.nothing;
}

bool Object::leads_on(Range range) const {
  for (std::uint32_t opening = range.begin; opening < range.end; ++opening) {
    if (leads_on(opening)) return true;
  }
  return false;
}

std::uint32_t Object::member_length() const {
  return capped(std::uint64_t{layout_.longest_member} + entry(layout_.separator)->shortest +
                entry(layout_.close)->shortest);
}

ByteSet Object::next_bytes() const {
  ByteSet bytes;
  const auto [begin, end, read] = range();
  store_.work.spend(end - begin);
  for (std::uint32_t opening = begin; opening < end; ++opening) {
    if (may_take(layout_.openings[opening].key)) bytes.add(static_cast<Byte>(text_of(opening)[read]));
  }
  return bytes;
}

void Object::add_stacks_after(Byte byte, Node* rest, std::vector<Node*>& stacks) const {
  Range left = range();
  while (text_of(left.begin)[left.read] != byte) left.begin = first_run(left).end;
  const Range run = first_run(left);
  if (!leads_on(run)) return;
  const std::vector<std::uint32_t> openings = open_among(run.begin, run.end);
  const Numbers first = text_of(openings.front());
  const auto shared =
      static_cast<std::uint32_t>(std::ranges::mismatch(first, text_of(openings.back())).in1 - first.begin());
  add_members(openings, shared, text(store_, first.subspan(run.read, shared - run.read)), rest, stacks);
}

void Object::add_options(std::vector<Node*>& options) const {
  const std::vector<std::uint32_t> openings =
      open_among(0, static_cast<std::uint32_t>(layout_.openings.size()));
  if (fields_[kNext] != kSeparator) {
    const auto lead_of = [&](std::uint32_t opening) { return layout_.openings[opening].lead; };
    for_each_run(openings, lead_of,
                 [&](Numbers run) { add_members(run, 0, entry(lead_of(run[0])), store_.blank, options); });
  } else if (!openings.empty()) {
    std::vector<std::uint32_t> fields(fields_.begin(), fields_.end());
    fields[kNext] = kMember;
    options.push_back(then(store_, entry(layout_.separator), with_fields(fields)));
  }
  if (may_close()) options.push_back(close());
}

// Leaves the openings of one key: the first required one, or else the shortest.
void Object::keep_soonest(std::vector<std::uint32_t>& openings) const {
  const auto rank = [&](std::uint32_t opening) {
    const std::uint32_t index = layout_.openings[opening].key;
    const Layout::Key& key = layout_.keys[index];
    return std::tuple(!key.is_required, key.is_required ? 0 : key.shortest, index);
  };
  const std::uint32_t best = layout_.openings[std::ranges::min(openings, {}, rank)].key;
  std::erase_if(openings, [&](std::uint32_t opening) { return layout_.openings[opening].key != best; });
}

std::vector<Node*> Object::likely_keys(std::size_t most) const {
  std::vector<std::uint32_t> openings = open_among(node_->numbers[0], node_->numbers[1]);
  if (openings.size() > most) keep_soonest(openings);
  std::vector<Node*> stacks;
  stacks.reserve(openings.size());
  for (const std::uint32_t opening : openings) stacks.push_back(rest_of_member(opening, node_->numbers[2]));
  return stacks;
}

Node* Object::soonest_key() const {
  std::vector<std::uint32_t> openings = open_among(node_->numbers[0], node_->numbers[1]);
  keep_soonest(openings);
  std::vector<Node*> ways;
  for (const std::uint32_t index : openings) {
    const Layout::Opening& opening = layout_.openings[index];
    ways.push_back(then(store_, text(store_, opening.text.subspan(node_->numbers[2])), entry(opening.tail)));
  }
  return then(store_, either(store_, ways), after(layout_.openings[openings[0]].key));
}

std::uint32_t Object::keys_passed() const {
  for (auto word = static_cast<std::uint32_t>(fields_.size()); word > kWritten; --word) {
    if (const std::uint32_t bits = fields_[word - 1]; bits != 0)
      return (32 * (word - 1 - kWritten)) + static_cast<std::uint32_t>(std::bit_width(bits));
  }
  return 0;
}

Object::Order Object::next_in_order() const {
  const Range all{.begin = 0, .end = static_cast<std::uint32_t>(layout_.openings.size()), .read = 0};
  const Range open = node_->kind == Kind::Keys ? range() : all;
  const std::uint32_t passed = keys_passed();
  Order best{.goes_back = true, .key = kEndless, .opening = open.begin};
  for (const std::uint32_t opening : open_among(open.begin, open.end)) {
    const std::uint32_t key = layout_.openings[opening].key;
    const bool goes_back = key < passed || layout_.keys[key].repeats;
    best = std::min(best, {.goes_back = goes_back, .key = key, .opening = opening});
  }
  return best;
}

std::optional<Object::Order> Object::order_of_key_ending_in(Numbers ending) const {
  const std::uint32_t passed = keys_passed();
  store_.work.spend(passed);
  for (std::uint32_t key = passed; key-- > 0;) {
    if (!is_written(key)) continue;
    for (const std::uint32_t opening : layout_.keys[key].openings) {
      const Numbers whole = text_of(opening);
      if (whole.size() >= ending.size() && std::ranges::equal(whole.last(ending.size()), ending))
        return Order{.goes_back = key + 1 < passed, .key = key, .opening = opening};
    }
  }
  return std::nullopt;
}

std::uint64_t Object::name_of_latest_member() const {
  const std::uint32_t passed = keys_passed();
  std::uint64_t name = mixed(layout_.keys.size(), passed);
  if (passed == 0 || layout_.keys[passed - 1].openings.empty()) return name;
  for (const std::uint32_t byte : text_of(layout_.keys[passed - 1].openings[0])) name = mixed(name, byte);
  return name;
}

}  // namespace core
