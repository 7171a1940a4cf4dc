// A scan says what the tokens below a branch do inside one term: which stay inside it, and where others
// leave. That does not depend on what follows the term, so all grammars share it.
#pragma once

#include "masks/plain_tokens.h"

namespace core {

// With more tokens below a branch than this, a scan is cheaper than a walk.
inline constexpr std::size_t kWideEnd = 1'000;

// The term may end just before this branch, whose byte is then the first of what follows.
struct Exit {
  Byte byte;
  Branch branch;

  auto operator<=>(const Exit&) const = default;
};

// Tokens, as bits if there are many, less some others.
struct TokenSet {
  Numbers bits;
  Numbers removed;
};

struct Scan {
  const TokenSet* many{};  // The tokens inside, if there are many.
  Numbers few;             // Or else.

  std::span<const Exit> exits;  // Sorted.
  ByteSet exit_bytes;
  Numbers closed;     // Sorted. These branches of `exits` do not count.
  Numbers wide_ends;  // The term may end here, with so many tokens below that what follows needs a scan too.

  bool lists_all_exits = true;  // Otherwise it leaves out those whose tokens are all inside anyway.
  std::uint32_t growth = 0;     // The most that a token inside adds to the term's least length.
};

class Scans {
 public:
  Scans(Store& store, const Vocabulary& vocabulary)
      : store_(store), vocabulary_(vocabulary), plain_(store, vocabulary), known_(store.arena) {}

  const Scan& of(Node* term, Branch top);

 private:
  // Branches, as runs of neighbours. A walk meets them in order, and mostly without a gap.
  struct Runs {
    std::vector<std::pair<Branch, Branch>> runs;
    std::size_t count = 0;

    void add(Branch begin, Branch end) {
      if (runs.empty() || runs.back().second != begin) start(begin);
      runs.back().second = end;
      count += end - begin;
    }
    void start(Branch begin);
  };
  // What a walk has found so far.
  struct Findings {
    Runs inside;
    Runs ends;
    std::uint32_t most_left = 0;

    void note(Branch begin, Branch end, const Node* rest) {
      inside.add(begin, end);
      if (rest->is_nullable()) ends.add(begin, end);
      most_left = std::max(most_left, rest->ample_length());
    }
  };
  // What one scan has and another lacks.
  struct Difference {
    std::vector<Token> tokens;
    std::vector<Branch> exits;
    std::uint32_t most_left = 0;
  };

  const Scan* borrowed(Node* term, Branch top);
  const Scan* by_difference(Node* term, Branch top);
  void find_difference(Branch branch, Node* term, Node* wider, Difference& lost);
  const Scan* in_full(Node* term, Branch top);
  void find_inside(Branch branch, Node* term, Findings& found);
  void list_tokens(Scan& scan, Numbers plain, const Runs& inside);
  std::vector<std::uint32_t> count_outside(const Scan& scan, Branch top, const Runs& ends);
  void list_exits(Scan& scan, Branch top, const Runs& ends);

  Store& store_;
  const Vocabulary& vocabulary_;
  PlainTokens plain_;
  Table<const Scan> known_;
};

}  // namespace core
