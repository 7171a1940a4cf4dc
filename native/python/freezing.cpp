#include "python/freezing.h"

#include <cmath>
#include <string_view>
#include <unordered_map>

#include "base/work.h"

namespace core::python {
namespace {

namespace nb = nanobind;
using Words = std::vector<std::uint32_t>;
using Symbols = std::vector<nb::object>;

// Never freed, since the interpreter may be gone when statics are destroyed.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// The attributes that are read. Python finds one several times sooner by an interned name.
struct Names {
  nb::handle body = interned("body");
  nb::handle close = interned("close");
  nb::handle close_empty = interned("close_empty");
  nb::handle exclude = interned("exclude");
  nb::handle grammar = interned("grammar");
  nb::handle high = interned("high");
  nb::handle ids = interned("ids");
  nb::handle include = interned("include");
  nb::handle is_negated = interned("is_negated");
  nb::handle is_required = interned("is_required");
  nb::handle item = interned("item");
  nb::handle keys = interned("keys");
  nb::handle kind = interned("kind");
  nb::handle label = interned("label");
  nb::handle layout = interned("layout");
  nb::handle least_extras = interned("least_extras");
  nb::handle low = interned("low");
  nb::handle meets = interned("meets");
  nb::handle most_extras = interned("most_extras");
  nb::handle needs = interned("needs");
  nb::handle options = interned("options");
  nb::handle parts = interned("parts");
  nb::handle ranges = interned("ranges");
  nb::handle repeats = interned("repeats");
  nb::handle separator = interned("separator");
  nb::handle shortest = interned("shortest");
  nb::handle symbols = interned("symbols");
  nb::handle text = interned("text");
  nb::handle waits_for = interned("waits_for");
};

const Names& names() {
  static const Names kNames;
  return kNames;
}

Symbols list_of(nb::handle iterable) {
  Symbols symbols;
  for (const nb::handle each : iterable) symbols.push_back(nb::borrow(each));
  return symbols;
}

Kind kind_of(nb::handle symbol) { return nb::cast<Kind>(symbol.attr(names().kind)); }

// No output is long enough to tell a larger count or length from these.
std::uint32_t as_least(double count) {
  return static_cast<std::uint32_t>(std::clamp<double>(count, 0, kLongest));
}
std::uint32_t as_most(double count) { return count > kLongest ? kEndless : as_least(count); }
double number(nb::handle holder, nb::handle name) { return nb::cast<double>(holder.attr(name)); }

// A lone surrogate is never part of real text, so rules may use one as a placeholder.
void append_text(nb::handle term, Words& bytes) {
  const nb::object encoded =
      nb::steal(PyUnicode_AsEncodedString(term.attr(names().text).ptr(), "utf-8", "surrogatepass"));
  if (!encoded.is_valid()) throw nb::python_error();
  const auto text = nb::borrow<nb::bytes>(encoded);
  for (const char byte : std::string_view(text.c_str(), text.size()))
    bytes.push_back(static_cast<Byte>(byte));
}

class Freezer {
 public:
  SharedGrammar freeze(nb::handle root) {
    const std::uint32_t start = entry(root);
    while (!unwritten_.empty()) {
      const auto [rule, place] = unwritten_.back();
      unwritten_.pop_back();
      Words options;
      for (const nb::handle option : rule.attr(names().options)) options.push_back(sequence(entries(option)));
      const std::uint32_t body = options.size() == 1 ? options[0] : add(Kind::Either, {}, options);
      words_[place] = body;
    }
    add(Kind::Then, {}, {start});
    words_.shrink_to_fit();
    return SharedGrammar(std::make_shared<Grammar>(std::move(words_), std::move(parts_)));
  }

 private:
  struct Opening {
    std::uint32_t lead;
    Words text;
    std::uint32_t key;
    std::uint32_t tail;

    auto operator<=>(const Opening&) const = default;
  };

  std::uint32_t add(Kind kind, const Words& numbers, const Words& parts) {
    words_.insert(words_.end(), {static_cast<std::uint32_t>(kind), static_cast<std::uint32_t>(numbers.size()),
                                 static_cast<std::uint32_t>(parts.size())});
    words_.insert(words_.end(), numbers.begin(), numbers.end());
    words_.insert(words_.end(), parts.begin(), parts.end());
    return count_++;
  }

  std::uint32_t sequence(const Words& parts) {
    return parts.size() == 1 ? parts[0] : add(Kind::Then, {}, parts);
  }

  template <class Iterable>
  Words entries(const Iterable& symbols, Words found = {}) {
    for (const nb::handle symbol : symbols) found.push_back(entry(symbol));
    return found;
  }

  // The rules keep every symbol alive, so its address names it.
  std::uint32_t entry(nb::handle symbol) {
    if (const auto known = entries_.find(symbol.ptr()); known != entries_.end()) return known->second;
    const Work::Level level(depth_);
    const std::uint32_t index = write(symbol);
    return entries_[symbol.ptr()] = index;
  }

  std::uint32_t write(nb::handle symbol) {
    Words numbers;
    switch (const Kind kind = kind_of(symbol)) {
      case Kind::Text:
        append_text(symbol, numbers);
        return add(kind, numbers, {});
      case Kind::Chars:
        for (const nb::handle range : symbol.attr(names().ranges)) {
          for (const nb::handle point : range) numbers.push_back(nb::cast<std::uint32_t>(point));
        }
        return add(kind, numbers, {});
      case Kind::Seq:
        return add(kind, {}, entries(list_of(symbol.attr(names().parts))));
      case Kind::Alt:
        return add(kind, {}, entries(list_of(symbol.attr(names().options))));
      case Kind::Both:
        return add(kind, {},
                   entries(list_of(symbol.attr(names().include)), {entry(symbol.attr(names().exclude))}));
      case Kind::Repeat:
      case Kind::Loop:
        numbers = {as_least(number(symbol, names().low)), as_most(number(symbol, names().high))};
        return add(kind, numbers, {entry(symbol.attr(kind == Kind::Loop ? names().body : names().item))});
      case Kind::Mark:
        return add(kind, {nb::cast<std::uint32_t>(symbol.attr(names().label))}, {});
      case Kind::Tokens:
        numbers.push_back(nb::cast<bool>(symbol.attr(names().is_negated)) ? 1 : 0);
        for (const nb::handle id : symbol.attr(names().ids)) numbers.push_back(nb::cast<std::uint32_t>(id));
        return add(kind, numbers, {});
      case Kind::Part:
        parts_.push_back(nb::cast<SharedGrammar>(symbol.attr(names().grammar)).grammar);
        return add(kind, {static_cast<std::uint32_t>(parts_.size() - 1)}, {});
      case Kind::Members:
        return write_object(symbol.attr(names().layout));
      default:
        return write_rule(symbol);
    }
  }

  // Its body comes later, since that may hold the rule itself.
  std::uint32_t write_rule(nb::handle rule) {
    const double shortest = number(rule, names().shortest);
    if (std::isinf(shortest)) return add(Kind::Alt, {}, {});
    const std::uint32_t index = add(Kind::Rule, {as_least(shortest), 0}, {});
    unwritten_.emplace_back(rule, words_.size() - 1);
    return index;
  }

  std::uint32_t write_object(nb::handle layout) {
    const Symbols keys = list_of(layout.attr(names().keys));
    const Symbols waits = list_of(layout.attr(names().waits_for));
    Words numbers{
        as_least(number(layout, names().least_extras)), as_most(number(layout, names().most_extras)),
        nb::cast<std::uint32_t>(layout.attr(names().needs)), static_cast<std::uint32_t>(keys.size())};
    Words parts{entry(layout.attr(names().separator)), sequence(entries(list_of(layout.attr(names().close)))),
                sequence(entries(list_of(layout.attr(names().close_empty))))};
    std::vector<Opening> openings;
    for (std::uint32_t index = 0; index < keys.size(); ++index) {
      const nb::handle key = keys[index];
      const Symbols member = list_of(key.attr(names().symbols));
      double shortest = 0;
      for (const nb::handle symbol : member) shortest += number(symbol, names().shortest);
      const auto flag = [&](nb::handle name) { return nb::cast<bool>(key.attr(name)) ? 1U : 0U; };
      const std::uint32_t awaited =
          waits.at(index).is_none() ? kEndless : nb::cast<std::uint32_t>(waits[index]);
      numbers.insert(numbers.end(),
                     {flag(names().is_required), flag(names().repeats),
                      nb::cast<std::uint32_t>(key.attr(names().meets)), awaited, as_least(shortest)});
      for (const Symbols& way : ways_to_write(member)) openings.push_back(opening_of(index, way));
    }
    std::ranges::sort(openings);
    for (const Opening& opening : openings) {
      numbers.insert(numbers.end(), {opening.key, static_cast<std::uint32_t>(opening.text.size())});
      numbers.insert(numbers.end(), opening.text.begin(), opening.text.end());
      parts.insert(parts.end(), {opening.lead, opening.tail});
    }
    return add(Kind::Members, numbers, parts);
  }

  // Opens a rule at the start of a member, so that the key's name shows.
  static std::vector<Symbols> ways_to_write(const Symbols& member) {
    if (member.empty() || kind_of(member[0]) != Kind::Rule) return {member};
    std::vector<Symbols> ways;
    for (const nb::handle option : member[0].attr(names().options)) {
      Symbols& way = ways.emplace_back(list_of(option));
      way.insert(way.end(), member.begin() + 1, member.end());
    }
    return ways;
  }

  // Splits a member into any space before its first fixed text, that text, and all that follows it.
  Opening opening_of(std::uint32_t key, std::span<const nb::object> member) {
    Symbols first;
    if (!member.empty() && kind_of(member[0]) <= Kind::Both) {
      first = kind_of(member[0]) == Kind::Seq ? list_of(member[0].attr(names().parts)) : Symbols{member[0]};
      member = member.subspan(1);
    }
    std::span<const nb::object> rest(first);
    Opening opening{.lead = blank_, .text = {}, .key = key, .tail = 0};
    if (!rest.empty() && number(rest[0], names().shortest) == 0) {
      opening.lead = entry(rest[0]);
      rest = rest.subspan(1);
    }
    for (; !rest.empty() && kind_of(rest[0]) == Kind::Text; rest = rest.subspan(1))
      append_text(rest[0], opening.text);
    opening.tail =
        sequence(entries(member, rest.empty() ? Words() : Words{add(Kind::Seq, {}, entries(rest))}));
    return opening;
  }

  Words words_;
  std::uint32_t count_ = 0;
  std::uint32_t blank_ = add(Kind::Seq, {}, {});
  std::vector<std::shared_ptr<const Grammar>> parts_;
  std::unordered_map<PyObject*, std::uint32_t> entries_;
  std::vector<std::pair<nb::handle, std::size_t>> unwritten_;  // Rules, and the word that names each body.
  Work depth_{UINT64_MAX};
};

}  // namespace

SharedGrammar freeze(nb::handle root) { return Freezer().freeze(root); }

}  // namespace core::python
