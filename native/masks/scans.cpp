#include "masks/scans.h"

#include "masks/sweep.h"
#include "terms/liveness.h"
#include "terms/widening.h"

namespace core {
namespace {

constexpr std::size_t kManyTokens = 256;
constexpr std::size_t kManyEnds = 4'000;
constexpr std::uint32_t kSweptBranches = 2'000;
constexpr unsigned kSweptBytes = 20;

ByteSet every_byte() {
  ByteSet bytes;
  bytes.add_range(0, 0xFF);
  return bytes;
}
const ByteSet kEveryByte = every_byte();  // NOLINT(bugprone-throwing-static-initialization)

constexpr std::int8_t kManyLetters = 20;

// How many letters from a to z the term takes, whichever they are, and stays as ready to end as it is.
std::int8_t count_letters(Store& store, Node* term) {
  for (std::int8_t count = 0; count < kManyLetters; ++count) {
    store.work.spend(16);
    Node* next = after(store, term, 'a');
    if (next == store.nothing || next->is_nullable() != term->is_nullable() ||
        next->ample_length() > term->ample_length())
      return count;
    for (Byte letter = 'b'; letter <= 'z'; ++letter) {
      if (term->term->cuts.has(letter) && after(store, term, letter) != next) return count;
    }
    if (next == term) break;
    term = next;
  }
  return kManyLetters;
}

bool are_equal(const Scan& one, const Scan& other) {
  using std::ranges::equal;
  if (&one == &other) return true;
  if ((one.many == nullptr) != (other.many == nullptr)) return false;
  if (one.many != nullptr &&
      !(equal(one.many->bits, other.many->bits) && equal(one.many->removed, other.many->removed)))
    return false;
  return equal(one.few, other.few) && equal(one.exits, other.exits) && equal(one.closed, other.closed) &&
         equal(one.wide_ends, other.wide_ends) && one.lists_all_exits == other.lists_all_exits;
}

}  // namespace

// Out of line, so that `add` is small enough to be inlined in a sweep.
[[gnu::noinline]] void Scans::Runs::start(Branch begin) { runs.emplace_back(begin, begin); }

const Scan& Scans::of(Node* term, Branch top) {
  const std::uint64_t key = pair_key(term->serial, top);
  if (const Scan* known = known_.find(key)) return *known;
  const Work::Level level(store_.work);
  const Scan* scan = borrowed(term, top);
  if (scan == nullptr) scan = by_difference(term, top);
  if (scan == nullptr) scan = in_full(term, top);
  return *known_.add(key, scan);
}

// The scan of a term that differs only in counts beyond a token's reach, if it is sure to be the same.
const Scan* Scans::borrowed(Node* term, Branch top) {
  if (term->term->is_plain) {
    Node* same = with_near_minimum(store_, uncounted(store_, term));
    return same == term ? nullptr : &of(same, top);
  }
  // In an intersection a far count can still matter, by leaving no room for what a pattern needs. But the
  // term lies between these two, so if their scans are equal, its own is equal too.
  Node* narrower = with_near_counts(store_, term);
  if (narrower == term) return nullptr;
  const Scan& wider = of(uncounted(store_, term), top);
  store_.work.spend(vocabulary_.words() + wider.exits.size());
  return are_equal(of(narrower, top), wider) ? &wider : nullptr;
}

// A key that a schema does not name is any string but a few. Only tokens along those few can differ.
const Scan* Scans::by_difference(Node* term, Branch top) {
  Node* wider = without_excluded_words(store_, term);
  if (wider == term) return nullptr;
  const Scan& base = of(wider, top);
  if (!base.lists_all_exits || !base.closed.empty() || (base.many != nullptr && !base.many->removed.empty()))
    return nullptr;
  Difference lost;
  find_difference(top, term, wider, lost);
  const std::uint32_t growth =
      std::max(base.growth, lost.most_left - std::min(lost.most_left, term->shortest));
  if (lost.tokens.empty() && lost.exits.empty() && growth == base.growth) return &base;
  Scan* scan = store_.arena.make(base);
  scan->growth = growth;
  std::ranges::sort(lost.exits);
  scan->closed = store_.arena.copy(lost.exits);
  if (lost.tokens.empty()) return scan;
  std::ranges::sort(lost.tokens);
  if (base.many != nullptr) {
    scan->many =
        store_.arena.make(TokenSet{.bits = base.many->bits, .removed = store_.arena.copy(lost.tokens)});
  } else {
    std::vector<Token> kept(base.few.begin(), base.few.end());
    std::erase_if(kept, [&](Token token) { return std::ranges::binary_search(lost.tokens, token); });
    scan->few = store_.arena.copy(kept);
  }
  return scan;
}

// Finds the tokens and the exits below `branch` that `wider` has and `term` lacks.
void Scans::find_difference(Branch branch, Node* term, Node* wider, Difference& lost) {
  const Work::Level level(store_.work);
  vocabulary_.for_each_child(branch, wider->term->first, [&](Byte byte, Branch child) {
    store_.work.spend(4);
    Node* wider_rest = after(store_, wider, byte);
    Node* rest = after(store_, term, byte);
    if (rest == wider_rest) return;
    if (rest == store_.nothing) {
      std::ranges::copy(vocabulary_.tokens_at(child), std::back_inserter(lost.tokens));
    } else {
      lost.most_left = std::max(lost.most_left, rest->ample_length());
    }
    if (wider_rest->is_nullable() && !rest->is_nullable()) {
      vocabulary_.for_each_child(child, kEveryByte, [&](Byte, Branch exit) { lost.exits.push_back(exit); });
    }
    find_difference(child, rest, wider_rest, lost);
  });
}

const Scan* Scans::in_full(Node* term, Branch top) {
  Findings found{.inside = {}, .ends = {}, .most_left = term->shortest};
  const std::optional<PlainTokens::Fit> plain = top == kRoot ? plain_.fit(term) : std::nullopt;
  if (plain) {
    found.most_left = plain->most_left;
    sweep(
        store_, vocabulary_, vocabulary_.other_steps(), term,
        [&](Node* from, Byte byte) { return after(store_, from, byte); },
        [&](std::uint32_t step, const Node* rest) {
          const Branch branch = vocabulary_.other_branch(step);
          found.note(branch, branch + 1, rest);
        });
  } else {
    find_inside(top, term, found);
  }
  Scan* scan = store_.arena.make<Scan>();
  scan->growth = found.most_left - term->shortest;
  scan->lists_all_exits = !(plain && plain->may_end);
  list_tokens(*scan, plain ? plain->bits : Numbers(), found.inside);
  list_exits(*scan, top, found.ends);
  return scan;
}

void Scans::list_tokens(Scan& scan, Numbers plain, const Runs& inside) {
  const auto tokens_of = [&](const auto& run) { return vocabulary_.tokens_between(run.first, run.second); };
  std::size_t count = 0;
  for (const auto& run : inside.runs) count += tokens_of(run).size();
  if (plain.empty() && count <= kManyTokens) {
    std::vector<Token> tokens;
    for (const auto& run : inside.runs) std::ranges::copy(tokens_of(run), std::back_inserter(tokens));
    scan.few = store_.arena.copy(tokens);
    return;
  }
  const Bits bits =
      plain.empty() ? store_.arena.array<std::uint32_t>(vocabulary_.words()) : store_.arena.copy(plain);
  for (const auto& run : inside.runs) {
    for (const Token token : tokens_of(run)) set_bit(bits, token);
  }
  scan.many = store_.arena.make(TokenSet{.bits = bits, .removed = {}});
}

void Scans::find_inside(Branch branch, Node* term, Findings& found) {
  const Work::Level level(store_.work);
  const auto step = [&](Node* from, Byte byte) { return after(store_, from, byte); };
  // Most of the trie is the ends of words, which a term often takes all at once. Says whether it does here.
  const auto note = [&](Branch reached, Node* rest) {
    const std::uint8_t letters = vocabulary_.letters_below(reached);
    const bool may_be_whole = letters <= kManyLetters;
    if (may_be_whole && rest->term->letters < 0) rest->term->letters = count_letters(store_, rest);
    const bool is_whole = may_be_whole && letters <= rest->term->letters;
    found.note(reached, is_whole ? vocabulary_.end_of(reached) : reached + 1, rest);
    return is_whole;
  };
  if (vocabulary_.branches_below(branch) > kSweptBranches && term->term->first.size() > kSweptBytes) {
    return sweep(store_, vocabulary_, vocabulary_.steps_from(branch), term, step,
                 [&](std::uint32_t below, Node* rest) { return note(branch + below, rest); });
  }
  vocabulary_.for_each_child(branch, term->term->first, [&](Byte byte, Branch child) {
    if (Node* rest = step(term, byte); rest != store_.nothing && !note(child, rest))
      find_inside(child, rest, found);
  });
}

// A name may end at any letter, but that matters only to the tokens that are not inside it already. This
// counts those, up to each place among the sorted tokens below `top`. It is empty where that would not pay.
std::vector<std::uint32_t> Scans::count_outside(const Scan& scan, Branch top, const Runs& ends) {
  const auto has_wide_end = [&](const std::pair<Branch, Branch>& run) {
    for (Branch end = run.first; end < run.second; ++end) {
      if (vocabulary_.tokens_between(end + 1, vocabulary_.end_of(end)).size() > kWideEnd) return true;
    }
    return false;
  };
  if (scan.many == nullptr || (ends.count <= kManyEnds && std::ranges::none_of(ends.runs, has_wide_end)))
    return {};
  const Numbers tokens = vocabulary_.tokens_between(top, vocabulary_.end_of(top));
  store_.work.spend(tokens.size());
  std::vector<std::uint32_t> outside(tokens.size() + 1);
  for (std::size_t at = 0; at < tokens.size(); ++at)
    outside[at + 1] = outside[at] + (has_bit(scan.many->bits, tokens[at]) ? 0 : 1);
  return outside;
}

void Scans::list_exits(Scan& scan, Branch top, const Runs& ends) {
  const std::vector<std::uint32_t> outside = count_outside(scan, top, ends);
  const std::uint32_t offset = vocabulary_.at(top).first_token;
  const auto count_between = [&](Branch begin, Branch end) {
    const std::uint32_t first = vocabulary_.at(begin).first_token - offset;
    const std::uint32_t last = vocabulary_.at(end).first_token - offset;
    return outside.empty() ? last - first : outside[last] - outside[first];
  };
  const auto is_wide = [&](Branch end) { return count_between(end + 1, vocabulary_.end_of(end)) > kWideEnd; };
  std::vector<Exit> exits;
  std::vector<Branch> wide_ends;
  for (const auto& [first, last] : ends.runs) {
    for (Branch end = first; end < last; ++end) {
      if (count_between(end + 1, vocabulary_.end_of(end)) == 0) {
        end += vocabulary_.branches_below(end);
      } else if (is_wide(end)) {
        wide_ends.push_back(end);
      } else {
        vocabulary_.for_each_child(end, kEveryByte, [&](Byte byte, Branch child) {
          if (count_between(child, vocabulary_.end_of(child)) > 0)
            exits.push_back({.byte = byte, .branch = child});
        });
      }
    }
  }
  store_.work.spend(ends.count + (8 * exits.size()));
  std::ranges::sort(exits);
  for (const Exit& exit : exits) scan.exit_bytes.add(exit.byte);
  scan.exits = store_.arena.copy(exits);
  scan.wide_ends = store_.arena.copy(wide_ends);
  scan.lists_all_exits &= outside.empty() && wide_ends.empty();
}

}  // namespace core
