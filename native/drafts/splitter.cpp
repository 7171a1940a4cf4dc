#include "drafts/splitter.h"

namespace core::drafts {
namespace {

constexpr std::size_t kLongestPiece = 64;
constexpr std::size_t kShortestMark = 4;
constexpr double kLeastChanceToJoin = 0.2;

}  // namespace

std::vector<Token> Splitter::split() {
  const std::size_t count = wish_.count;
  const double least_chance = wish_.least_chance;
  std::vector<Token> tokens;
  for (std::size_t start = 0; tokens.size() < count && guess_.at(start);) {
    if (guess_.chance_through(start) < least_chance) break;
    const std::size_t mark_end = end_of_mark(start);
    merge(start, mark_end > start ? mark_end : end_of_piece(start));
    for (const Part& part : parts_) {
      start += vocabulary_.at(part.branch).depth;
      const bool is_token = part.branch != kRoot;
      if (!is_token || tokens.size() == count || guess_.chance_through(start - 1) < least_chance)
        return tokens;
      tokens.push_back(id_of(part.branch));
    }
  }
  return tokens;
}

// A token such as <tool_call> or [TOOL_CALLS] is taken whole. Gives `start` if none begins there.
std::size_t Splitter::end_of_mark(std::size_t start) {
  const Byte first = guess_.known(start);
  if (first != '<' && first != '[') return start;
  const Byte last = first == '<' ? '>' : ']';
  std::size_t end = start;
  Branch branch = kRoot;
  for (std::size_t index = start; const std::optional<Byte> byte = guess_.at(index); ++index) {
    branch = vocabulary_.child(branch, *byte);
    if (branch == kRoot) break;
    if (*byte == last && index + 1 - start >= kShortestMark && !vocabulary_.tokens_at(branch).empty())
      end = index + 1;
  }
  return end;
}

std::size_t Splitter::end_of_piece(std::size_t start) {
  std::size_t end = start + 1;
  while (end - start < kLongestPiece && guess_.at(end) && !is_cut_before(end, start) &&
         end_of_mark(end) == end) {
    // A doubtful byte would spoil the token before it.
    if (guess_.chance_through(end) < kLeastChanceToJoin * guess_.chance_through(end - 1)) {
      guess_.end_before(end);
      break;
    }
    ++end;
  }
  return end;
}

// For a piece that begins at `start`. A vocabulary has no token across a cut that its tokenizer always makes,
// so a cut that only some tokenizers make can be left out.
bool Splitter::is_cut_before(std::size_t index, std::size_t start) {
  const Byte before = guess_.known(index - 1);
  const Byte byte = guess_.known(index);
  if (is_digit(before)) return !is_digit(byte) || index - start == vocabulary_.most_digits();
  if (is_letter(before)) return !is_letter(byte);
  if (is_blank(byte) && byte != '\n') {
    const std::optional<Byte> next = guess_.at(index + 1);
    const bool is_last_space = next && !is_blank(*next);
    return !is_blank(before) || (is_last_space && !wish_.keeps_spaces_whole);
  }
  if (is_blank(before)) return before == '\n' && byte != '\n';
  // One mark may begin a word, as in `_name`.
  return is_digit(byte) || (is_letter(byte) && index - start > 1);
}

// The token that is `branch` and then these bytes, or kRoot.
Branch Splitter::token_from(Branch branch, std::size_t start, std::size_t end) {
  for (std::size_t index = start; index < end; ++index) {
    branch = vocabulary_.child(branch, guess_.known(index));
    if (branch == kRoot) return kRoot;
  }
  return vocabulary_.tokens_at(branch).empty() ? kRoot : branch;
}

// SentencePiece has a second token for each byte, which it uses only if it must. Those have the lowest ids.
Token Splitter::id_of(Branch branch) const { return std::ranges::max(vocabulary_.tokens_at(branch)); }

void Splitter::merge(std::size_t start, std::size_t end) {
  parts_.clear();
  if (const Branch whole = token_from(kRoot, start, end); whole != kRoot)
    return parts_.push_back({.start = start, .branch = whole});

  while (start < end) {
    // SentencePiece begins with whole characters, and has no token for a part of one but its single bytes.
    std::size_t after = start + 1;
    while (after < end && (guess_.known(after) & 0xC0) == 0x80) ++after;
    if (token_from(kRoot, start, after) == kRoot) after = start + 1;
    parts_.push_back({.start = start, .branch = token_from(kRoot, start, after)});
    start = after;
  }
  const auto join = [&](std::size_t index) {
    Part& part = parts_[index];
    part.joined = kRoot;
    if (index + 1 == parts_.size() || part.branch == kRoot) return;
    part.joined = token_from(part.branch, parts_[index + 1].start,
                             index + 2 < parts_.size() ? parts_[index + 2].start : end);
  };
  for (std::size_t index = 0; index < parts_.size(); ++index) join(index);
  const auto rank = [&](const Part& part) { return part.joined == kRoot ? kEndless : id_of(part.joined); };
  while (true) {
    const auto first = std::ranges::min_element(parts_, {}, rank);
    if (first->joined == kRoot) return;
    first->branch = first->joined;
    const auto index = static_cast<std::size_t>(first - parts_.begin());
    parts_.erase(first + 1);
    join(index);
    if (index > 0) join(index - 1);
  }
}

}  // namespace core::drafts
