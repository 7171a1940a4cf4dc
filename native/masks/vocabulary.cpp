#include "masks/vocabulary.h"

#include <stdexcept>

#include "terms/characters.h"

namespace core {

Vocabulary::Vocabulary(std::vector<std::string> spellings, std::size_t words)
    : spellings_(std::move(spellings)), words_(words) {
  if (spellings_.size() > 32 * words) throw std::invalid_argument("a row has no room for all the tokens");
  for (Token token = 0; token < spellings_.size(); ++token) {
    const std::string& bytes = spellings_[token];
    if (bytes.size() >= (1U << 24)) throw std::invalid_argument("a token is too long");
    if (!bytes.empty()) sorted_.push_back(token);
    longest_ = std::max(longest_, bytes.size());
    if (bytes.find_first_not_of("0123456789") == std::string::npos)
      most_digits_ = std::max(most_digits_, bytes.size());
    for (const char byte : bytes) {
      std::uint32_t& reach = reach_[static_cast<Byte>(byte)];
      reach = std::max(reach, static_cast<std::uint32_t>(bytes.size()));
    }
  }
  std::ranges::sort(sorted_, {}, [&](Token token) { return spelling(token); });
  grow_trie();
  list_children();
  count_letters();
  split_off_plain_tokens();
}

void Vocabulary::grow_trie() {
  std::vector<Branch> path;
  const auto add = [&](std::size_t first_token, char byte) {
    path.push_back(static_cast<Branch>(steps_.size()));
    steps_.push_back({.size = 1,
                      .first_token = static_cast<std::uint32_t>(first_token),
                      .depth = static_cast<std::uint32_t>(path.size() - 1) & 0xFFFFFF,
                      .byte = static_cast<Byte>(byte)});
  };
  const auto leave_down_to = [&](std::size_t length) {
    for (; path.size() > length; path.pop_back())
      steps_[path.back()].size = static_cast<Branch>(steps_.size()) - path.back();
  };
  add(0, 0);
  std::string_view previous;
  for (std::size_t place = 0; place < sorted_.size(); ++place) {
    const std::string_view bytes = spelling(sorted_[place]);
    const auto shared = static_cast<std::size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin());
    leave_down_to(shared + 1);
    for (const char byte : bytes.substr(shared)) add(place, byte);
    previous = bytes;
  }
  leave_down_to(0);
  add(sorted_.size(), 0);
}

void Vocabulary::list_children() {
  constexpr std::size_t kMany = 8;
  for (Branch branch = 0; branch < steps_.size(); ++branch) {
    Children children{.first = static_cast<std::uint32_t>(child_bytes_.size()), .bytes = kFewChildren};
    ByteSet bytes;
    for (Branch child = branch + 1; child < end_of(branch); child = end_of(child)) {
      child_bytes_.push_back(at(child).byte);
      child_branches_.push_back(child);
      bytes.add(at(child).byte);
    }
    if (bytes.size() >= kMany) {
      children.bytes = static_cast<std::uint32_t>(child_sets_.size());
      child_sets_.push_back(bytes);
    }
    children_.push_back(children);
  }
}

void Vocabulary::count_letters() {
  letters_below_.resize(end_of(kRoot));
  for (Branch branch = end_of(kRoot); branch-- > 0;) {
    int most = 0;
    for (Branch below = branch + 1; below < end_of(branch); below = end_of(below)) {
      const bool is_letter = at(below).byte >= 'a' && at(below).byte <= 'z';
      most = std::max(most, is_letter ? letters_below_[below] + 1 : int{kNotLetters});
    }
    letters_below_[branch] = static_cast<std::uint8_t>(std::min(most, int{kNotLetters}));
  }
}

void Vocabulary::split_off_plain_tokens() {
  std::map<std::size_t, std::vector<Token>> by_length{{0, {}}};
  std::vector<std::uint32_t> others_before{0};  // For each place among the sorted tokens.
  for (const Token token : sorted_) {
    const std::optional<std::size_t> length = count_within(kPlainCharacters, spelling(token));
    if (length) by_length[*length].push_back(token);
    others_before.push_back(others_before.back() + (length ? 0 : 1));
  }
  std::vector<std::uint32_t> bits(words_);
  for (const auto& [length, tokens] : by_length) {
    for (const Token token : tokens) set_bit(bits, token);
    plain_[length] = bits;
  }
  for (Branch branch = 0; branch < end_of(kRoot); ++branch) {
    const bool leads_to_other =
        others_before[at(end_of(branch)).first_token] > others_before[at(branch).first_token];
    leads_to_other_.push_back(leads_to_other);
    if (leads_to_other || branch == kRoot) other_branches_.push_back(branch);
  }
  for (auto own = other_branches_.begin(); own != other_branches_.end(); ++own) {
    other_steps_.push_back(at(*own));
    other_steps_.back().size =
        static_cast<std::uint32_t>(std::lower_bound(own, other_branches_.end(), end_of(*own)) - own);
  }
}

Vocabulary::Match Vocabulary::longest_token(std::string_view text) const {
  Match match{.token = kRoot, .open = kRoot};
  Branch branch = kRoot;
  for (const char next : text) {
    branch = child(branch, static_cast<Byte>(next));
    if (branch == kRoot) return match;
    if (!tokens_at(branch).empty()) match.token = branch;
  }
  if (branches_below(branch) > 0) match.open = branch;
  return match;
}

}  // namespace core
