// The tokens, as a trie of their bytes.
//
// Its nodes are numbered depth first, so the nodes below one, and their tokens, are each a range.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "terms/store.h"

namespace core {

using Token = std::uint32_t;
using Branch = std::uint32_t;  // A node of the trie. "Node" is taken.

inline constexpr Branch kRoot = 0;

// A set of tokens: token `t` is bit `t % 32` of word `t / 32`.
using Bits = std::span<std::uint32_t>;
inline bool has_bit(Numbers bits, Token token) { return ((bits[token / 32] >> (token % 32)) & 1) != 0; }
inline void set_bit(Bits bits, Token token) { bits[token / 32] |= 1U << (token % 32); }
inline void clear_bit(Bits bits, Token token) { bits[token / 32] &= ~(1U << (token % 32)); }

// As the numbers of a Chars term: all but control characters, " < [ \ and the two Unicode line ends.
inline constexpr std::array<std::uint32_t, 13> kPlainCharacters{
    0, 0x20, 0x21, 0x23, 0x3B, 0x3D, 0x5A, 0x5D, 0x2027, 0x202A, 0xD7FF, 0xE000, 0x10FFFF};

class Vocabulary {
 public:
  struct Step {
    std::uint32_t size;         // How many branches it has below it, and itself.
    std::uint32_t first_token;  // A place in `sorted_tokens`.
    std::uint32_t depth : 24;
    std::uint32_t byte : 8;
  };

  // A row has `words` words. A token with no bytes is never text.
  Vocabulary(std::vector<std::string> spellings, std::size_t words);

  [[nodiscard]] std::size_t words() const { return words_; }
  [[nodiscard]] std::size_t longest() const { return longest_; }
  // The length of the longest token that is all digits.
  [[nodiscard]] std::size_t most_digits() const { return most_digits_; }
  [[nodiscard]] const Reach& reach() const { return reach_; }
  [[nodiscard]] std::string_view spelling(Token token) const {
    return token < spellings_.size() ? spellings_[token] : std::string_view();
  }

  [[nodiscard]] const Step& at(Branch branch) const { return steps_[branch]; }
  // `top` and the branches below it.
  [[nodiscard]] std::span<const Step> steps_from(Branch top) const {
    return std::span(steps_).subspan(top, at(top).size);
  }
  [[nodiscard]] Branch end_of(Branch branch) const { return branch + at(branch).size; }
  [[nodiscard]] Numbers sorted_tokens() const { return sorted_; }
  // Several tokens may have the same bytes.
  [[nodiscard]] Numbers tokens_at(Branch branch) const { return tokens_between(branch, branch + 1); }
  [[nodiscard]] Numbers tokens_between(Branch begin, Branch end) const {
    return sorted_tokens().subspan(at(begin).first_token, at(end).first_token - at(begin).first_token);
  }
  [[nodiscard]] std::uint32_t branches_below(Branch branch) const { return at(branch).size - 1; }

  // How many bytes a token has at most below the branch, if they are all from a to z. Or else kNotLetters.
  static constexpr std::uint8_t kNotLetters = 255;
  [[nodiscard]] std::uint8_t letters_below(Branch branch) const { return letters_below_[branch]; }

  // Calls `visit(byte, child)` for each child whose byte is in `wanted`.
  template <class Visit>
  void for_each_child(Branch branch, const ByteSet& wanted, Visit visit) const {
    const Children& children = children_[branch];
    const Branch* first = child_branches_.data() + children.first;
    if (children.bytes == kFewChildren) {
      for (std::uint32_t child = children.first; child < children_[branch + 1].first; ++child) {
        if (wanted.has(child_bytes_[child])) visit(child_bytes_[child], child_branches_[child]);
      }
    } else {
      const ByteSet& bytes = child_sets_[children.bytes];
      (bytes & wanted).for_each([&](Byte byte) { visit(byte, first[bytes.count_up_to(byte) - 1]); });
    }
  }

  // kRoot if there is none.
  [[nodiscard]] Branch child(Branch branch, Byte byte) const {
    const Children& children = children_[branch];
    if (children.bytes != kFewChildren) {
      const ByteSet& bytes = child_sets_[children.bytes];
      return bytes.has(byte) ? child_branches_[children.first + bytes.count_up_to(byte) - 1] : kRoot;
    }
    for (std::uint32_t place = children.first; place < children_[branch + 1].first; ++place) {
      if (child_bytes_[place] == byte) return child_branches_[place];
    }
    return kRoot;
  }

  // The bits of the tokens that are up to `length` plain characters.
  [[nodiscard]] Numbers plain_tokens(std::size_t length) const {
    return std::prev(plain_.upper_bound(length))->second;
  }
  [[nodiscard]] bool has_only_plain_tokens(Branch branch) const { return !leads_to_other_[branch]; }
  // The part of the trie that leads to all other tokens, and which branch each of its steps is.
  [[nodiscard]] std::span<const Step> other_steps() const { return other_steps_; }
  [[nodiscard]] Branch other_branch(std::size_t step) const { return other_branches_[step]; }

  struct Match {
    Branch token;  // The longest that the text starts with, or kRoot.
    Branch open;   // All of the text, if that is the start of a longer token. Or else kRoot.
  };
  [[nodiscard]] Match longest_token(std::string_view text) const;
  [[nodiscard]] std::string_view bytes_of(Branch branch) const {
    return branch == kRoot ? "" : spelling(sorted_[at(branch).first_token]).substr(0, at(branch).depth);
  }

 private:
  static constexpr std::uint32_t kFewChildren = kEndless;
  struct Children {
    std::uint32_t first;  // A place in `child_bytes_` and `child_branches_`.
    std::uint32_t bytes;  // A place in `child_sets_`, unless there are few.
  };

  void grow_trie();
  void list_children();
  void count_letters();
  void split_off_plain_tokens();

  std::vector<std::string> spellings_;
  std::size_t words_;
  std::size_t longest_ = 0;
  std::size_t most_digits_ = 0;
  Reach reach_{};
  std::vector<Token> sorted_;
  std::vector<Step> steps_;  // Both have one more at the end, which closes the last range.
  std::vector<Children> children_;
  std::vector<std::uint8_t> letters_below_;
  std::vector<Byte> child_bytes_;
  std::vector<Branch> child_branches_;
  std::vector<ByteSet> child_sets_;
  std::map<std::size_t, std::vector<std::uint32_t>> plain_;
  std::vector<bool> leads_to_other_;
  std::vector<Step> other_steps_;
  std::vector<Branch> other_branches_;
};

}  // namespace core
