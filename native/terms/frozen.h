// Frozen rules, as python/freezing.cpp writes them. They are checked once here, and never change.
//
// A grammar is a list of entries, of which the last is the root. An entry is written as its kind, how many
// numbers and parts it has, the numbers, and the parts. A part is the index of an earlier entry.
//
//   Text     the bytes                   Then, Either  parts
//   Chars    ranges of code points       Loop          low, high; the body
//   Seq, Alt parts                       Rule          its least length, and any entry as its body
//   Repeat   low, high; the item         Members       see `Layout`
//   Both     excluded, included...       Part          the index of another grammar
//   Tokens   1 if negated, sorted ids    Mark          a label
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "terms/node.h"

namespace core {

struct Entry {
  Kind kind;
  Numbers numbers;
  Numbers parts;
};

// An object, as in language/members.py. Its numbers are the three counts, the number of keys, five for each
// key, and each opening's key, length and text. Its parts are the three marks, and two for each opening.
struct Layout {
  struct Key {
    bool is_required;
    bool repeats;
    std::uint32_t meets;
    std::uint32_t waits_for;  // kEndless if it waits for no key.
    std::uint32_t shortest;
    std::vector<std::uint32_t> openings;
  };
  // One way to write a member: `lead`, a fixed text and `tail`. They are sorted by lead and text.
  struct Opening {
    std::uint32_t key;
    std::uint32_t lead;
    Numbers text;
    std::uint32_t tail;
  };

  std::uint32_t least_extras;
  std::uint32_t most_extras;
  std::uint32_t needs;
  std::uint32_t separator;
  std::uint32_t close;
  std::uint32_t close_empty;
  std::vector<Key> keys;
  std::vector<Opening> openings;
  std::vector<std::uint32_t> required;  // Keys.
  std::vector<std::uint32_t> extras;    // The other keys, the shortest first.
  std::uint32_t longest_member = 0;     // The largest `shortest` of a key.
};

class Grammar {
 public:
  // Throws std::invalid_argument unless the words are well formed.
  Grammar(std::vector<std::uint32_t> words, std::vector<std::shared_ptr<const Grammar>> parts);
  Grammar(const Grammar&) = delete;
  Grammar& operator=(const Grammar&) = delete;

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(starts_.size()); }
  [[nodiscard]] Entry entry(std::uint32_t index) const;
  [[nodiscard]] const Layout& layout(std::uint32_t index) const { return layouts_.at(index); }

  // The entries of the kind Both.
  [[nodiscard]] Numbers intersections() const { return intersections_; }

  [[nodiscard]] Numbers words() const { return words_; }
  [[nodiscard]] const std::vector<std::shared_ptr<const Grammar>>& parts() const { return parts_; }

  [[nodiscard]] std::size_t own_bytes() const { return own_bytes_; }
  // With its parts, though other grammars may hold them too.
  [[nodiscard]] std::size_t bytes() const;

 private:
  void check(std::uint32_t index) const;

  std::vector<std::uint32_t> words_;
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint32_t> intersections_;
  std::vector<std::shared_ptr<const Grammar>> parts_;
  std::unordered_map<std::uint32_t, Layout> layouts_;
  std::size_t own_bytes_ = 0;
};

}  // namespace core
