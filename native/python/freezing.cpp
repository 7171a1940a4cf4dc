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

Symbols list_of(nb::handle iterable) {
  Symbols symbols;
  for (const nb::handle each : iterable) symbols.push_back(nb::borrow(each));
  return symbols;
}

Kind kind_of(nb::handle symbol) { return static_cast<Kind>(nb::cast<unsigned>(symbol.attr("kind"))); }

// No output is long enough to tell a larger count or length from these.
std::uint32_t as_least(double count) {
  return static_cast<std::uint32_t>(std::clamp<double>(count, 0, kLongest));
}
std::uint32_t as_most(double count) { return count > kLongest ? kEndless : as_least(count); }
double number(nb::handle holder, const char* name) { return nb::cast<double>(holder.attr(name)); }

// A lone surrogate is never part of real text, so rules may use one as a placeholder.
void append_text(nb::handle term, Words& bytes) {
  const nb::object encoded =
      nb::steal(PyUnicode_AsEncodedString(term.attr("text").ptr(), "utf-8", "surrogatepass"));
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
      for (const nb::handle option : rule.attr("options")) options.push_back(sequence(entries(option)));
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
        for (const nb::handle range : symbol.attr("ranges")) {
          for (const nb::handle point : range) numbers.push_back(nb::cast<std::uint32_t>(point));
        }
        return add(kind, numbers, {});
      case Kind::Seq:
        return add(kind, {}, entries(list_of(symbol.attr("parts"))));
      case Kind::Alt:
        return add(kind, {}, entries(list_of(symbol.attr("options"))));
      case Kind::Both:
        return add(kind, {}, entries(list_of(symbol.attr("include")), {entry(symbol.attr("exclude"))}));
      case Kind::Repeat:
      case Kind::Loop:
        numbers = {as_least(number(symbol, "low")), as_most(number(symbol, "high"))};
        return add(kind, numbers, {entry(symbol.attr(kind == Kind::Loop ? "body" : "item"))});
      case Kind::Mark:
        return add(kind, {nb::cast<std::uint32_t>(symbol.attr("label"))}, {});
      case Kind::Tokens:
        numbers.push_back(nb::cast<bool>(symbol.attr("is_negated")) ? 1 : 0);
        for (const nb::handle id : symbol.attr("ids")) numbers.push_back(nb::cast<std::uint32_t>(id));
        return add(kind, numbers, {});
      case Kind::Part:
        parts_.push_back(nb::cast<SharedGrammar>(symbol.attr("grammar")).grammar);
        return add(kind, {static_cast<std::uint32_t>(parts_.size() - 1)}, {});
      case Kind::Members:
        return write_object(symbol.attr("layout"));
      default:
        return write_rule(symbol);
    }
  }

  // Its body comes later, since that may hold the rule itself.
  std::uint32_t write_rule(nb::handle rule) {
    const double shortest = number(rule, "shortest");
    if (std::isinf(shortest)) return add(Kind::Alt, {}, {});
    const std::uint32_t index = add(Kind::Rule, {as_least(shortest), 0}, {});
    unwritten_.emplace_back(rule, words_.size() - 1);
    return index;
  }

  std::uint32_t write_object(nb::handle layout) {
    const Symbols keys = list_of(layout.attr("keys"));
    const Symbols waits = list_of(layout.attr("waits_for"));
    Words numbers{as_least(number(layout, "least_extras")), as_most(number(layout, "most_extras")),
                  nb::cast<std::uint32_t>(layout.attr("needs")), static_cast<std::uint32_t>(keys.size())};
    Words parts{entry(layout.attr("separator")), sequence(entries(list_of(layout.attr("close")))),
                sequence(entries(list_of(layout.attr("close_empty"))))};
    std::vector<Opening> openings;
    for (std::uint32_t index = 0; index < keys.size(); ++index) {
      const nb::handle key = keys[index];
      const Symbols member = list_of(key.attr("symbols"));
      double shortest = 0;
      for (const nb::handle symbol : member) shortest += number(symbol, "shortest");
      const auto flag = [&](const char* name) { return nb::cast<bool>(key.attr(name)) ? 1U : 0U; };
      const std::uint32_t awaited =
          waits.at(index).is_none() ? kEndless : nb::cast<std::uint32_t>(waits[index]);
      numbers.insert(numbers.end(),
                     {flag("is_required"), flag("repeats"), nb::cast<std::uint32_t>(key.attr("meets")),
                      awaited, as_least(shortest)});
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
    for (const nb::handle option : member[0].attr("options")) {
      Symbols& way = ways.emplace_back(list_of(option));
      way.insert(way.end(), member.begin() + 1, member.end());
    }
    return ways;
  }

  // Splits a member into any space before its first fixed text, that text, and all that follows it.
  Opening opening_of(std::uint32_t key, std::span<const nb::object> member) {
    Symbols first;
    if (!member.empty() && kind_of(member[0]) <= Kind::Both) {
      first = kind_of(member[0]) == Kind::Seq ? list_of(member[0].attr("parts")) : Symbols{member[0]};
      member = member.subspan(1);
    }
    std::span<const nb::object> rest(first);
    Opening opening{.lead = blank_, .text = {}, .key = key, .tail = 0};
    if (!rest.empty() && number(rest[0], "shortest") == 0) {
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
