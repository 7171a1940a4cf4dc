#include "drafts/transcript.h"

#include <algorithm>
#include <bit>

#include "base/table.h"

namespace core::drafts {
namespace {

constexpr std::size_t kLeastBuckets = 1024;
constexpr std::size_t kBytesOfWord = 8;
constexpr std::size_t kBytesBetweenWords = 3;
constexpr std::uint32_t kLongestLikeness = 32;
constexpr unsigned kMostEchoes = 12;
constexpr std::uint32_t kMostWordsBack = 6;
constexpr std::size_t kFarthestNearby = 128;

// Capitals and digits often differ where the rest repeats, as in "Item 1" and "item 2".
Byte likeness_of(Byte byte) { return is_digit(byte) ? Byte{'0'} : lower_case(byte); }

void add_once(std::vector<Echo>& echoes, const Echo& echo) {
  const auto known = std::ranges::find(echoes, echo.at, &Echo::at);
  if (known == echoes.end()) return echoes.push_back(echo);
  known->is_same_place |= echo.is_same_place;
}

}  // namespace

// By the word that ends at `position`, or by the last few bytes if none does.
std::size_t Transcript::bucket_at(std::size_t position) const {
  const bool ends_word = position > 0 && is_in_word(at(position - 1));
  const std::size_t first = position - std::min(position, ends_word ? kBytesOfWord : kBytesBetweenWords);
  std::uint64_t bytes = 0;
  for (; position > first && (!ends_word || is_in_word(at(position - 1))); --position)
    bytes = (bytes << 8) | lower_case(at(position - 1));
  return mixed(0, bytes) & (latest_.size() - 1);
}

void Transcript::index() {
  // The number of buckets follows from the text alone, and so do the echoes that are found.
  if (const std::size_t buckets = std::bit_ceil(std::max(size() / 2, kLeastBuckets));
      buckets != latest_.size()) {
    latest_.assign(buckets, kNone);
    earlier_.clear();
  }
  for (auto position = static_cast<std::uint32_t>(earlier_.size()); position < size(); ++position)
    earlier_.push_back(std::exchange(latest_[bucket_at(position)], position));
}

std::uint32_t Transcript::key_of(std::uint32_t place) const {
  return static_cast<std::uint32_t>(mixed(place, likeness_of(last())));
}

void Transcript::note_place(std::uint32_t place) {
  const std::uint32_t key = key_of(place);
  std::uint32_t& latest = latest_visit_.try_emplace(key, kNone).first->second;
  visits_.push_back({.at = static_cast<std::uint32_t>(size()), .key = key, .earlier = latest});
  latest = static_cast<std::uint32_t>(visits_.size() - 1);
}

void Transcript::cut(std::size_t size) {
  for (; earlier_.size() > size; earlier_.pop_back())
    latest_[bucket_at(earlier_.size() - 1)] = earlier_.back();
  for (; !visits_.empty() && visits_.back().at >= size; visits_.pop_back())
    latest_visit_[visits_.back().key] = visits_.back().earlier;
  text_.resize(size);
}

Echo Transcript::echo_at(std::size_t position, bool is_same_place) const {
  const std::size_t most = std::min<std::size_t>(position, kLongestLikeness);
  std::uint32_t length = 0;
  const auto length_under = [&](auto fold) {
    while (length < most && fold(at(position - length - 1)) == fold(at(size() - length - 1))) ++length;
    return length;
  };
  const std::uint32_t exact = length_under(lower_case);
  return {.at = static_cast<std::uint32_t>(position),
          .exact = exact,
          .alike = length_under(likeness_of),
          .is_same_place = is_same_place};
}

// Gives `first` if there is none after that.
std::size_t Transcript::end_of_word_before(std::size_t position, std::size_t first) const {
  while (position > first && is_in_word(at(position - 1))) --position;
  while (position > first && !is_in_word(at(position - 1))) --position;
  return position;
}

void Transcript::find_same_words(std::vector<Echo>& echoes) const {
  find_from(size(), echoes);
  // A common word has too many echoes to try them all. The word before it may have few.
  const std::size_t first = size() - std::min<std::size_t>(size(), kLongestLikeness / 2);
  if (const std::size_t position = end_of_word_before(size(), first); position > first)
    find_from(position, echoes);
}

// Finds what stood before `position`, and went on to the end as the text does.
void Transcript::find_from(std::size_t position, std::vector<Echo>& echoes) const {
  const auto distance = static_cast<std::uint32_t>(size() - position);
  std::uint32_t found = latest_[bucket_at(position)];
  for (unsigned tried = 0; tried < kMostEchoes && found != kNone; ++tried, found = earlier_[found]) {
    if (found + distance >= size()) continue;
    const Echo echo = echo_at(found + distance, false);
    if (echo.exact > distance) add_once(echoes, echo);
  }
}

void Transcript::find_same_place(std::uint32_t place, std::vector<Echo>& echoes) const {
  const auto latest = latest_visit_.find(key_of(place));
  std::uint32_t found = latest == latest_visit_.end() ? kNone : latest->second;
  for (unsigned tried = 0; tried < kMostEchoes / 2 && found != kNone; ++tried, found = visits_[found].earlier)
    add_once(echoes, echo_at(visits_[found].at, true));
}

void Transcript::follow(std::vector<Echo>& echoes) const {
  const auto is_exact = [&](const Echo& echo) { return lower_case(at(echo.at)) == lower_case(last()); };
  std::erase_if(echoes, [&](const Echo& echo) {
    return echo.is_same_place ? likeness_of(at(echo.at)) != likeness_of(last()) : !is_exact(echo);
  });
  for (Echo& echo : echoes) {
    echo.exact = is_exact(echo) ? std::min(echo.exact + 1, kLongestLikeness) : 0;
    echo.alike = std::min(echo.alike + 1, kLongestLikeness);
    ++echo.at;
  }
}

// A name begins with a capital, or after an opening apostrophe.
bool Transcript::starts_value(std::size_t position, bool wants_number) const {
  const Byte before = at(position - 1);
  if (is_in_word(before) || before == '.' || before == ',') return false;
  if (wants_number) return is_digit(at(position));
  if (before == '\'') return is_in_word(at(position)) && !is_in_word(at(position - 2));
  return is_capital(at(position)) && before != '"';
}

std::vector<Nearby> Transcript::find_nearby(bool wants_number, std::size_t prompt_end) const {
  std::vector<Nearby> values;
  const std::size_t first = std::max(prompt_end, size() - std::min(size(), kFarthestNearby));
  std::size_t position = end_of_word_before(size(), first);
  for (std::uint32_t back = 0; back < kMostWordsBack && position > first; ++back) {
    std::uint32_t found = latest_[bucket_at(position)];
    unsigned uses = 0;
    for (unsigned tried = 0; tried < kMostEchoes && uses < 2 && found != kNone;
         ++tried, found = earlier_[found]) {
      const bool is_that_word = found > 0 && found < prompt_end && !is_in_word(at(found)) &&
                                lower_case(at(found - 1)) == lower_case(at(position - 1));
      if (!is_that_word) continue;
      ++uses;
      const std::size_t end = std::min(prompt_end, found + kFarthestNearby);
      std::uint32_t next = found + 1;
      while (next < end && at(next - 1) != '\n' && !starts_value(next, wants_number)) ++next;
      if (next < end && at(next - 1) != '\n')
        values.push_back({.at = next, .distance = next - found, .words_back = back});
    }
    position = end_of_word_before(position, first);
  }
  return values;
}

}  // namespace core::drafts
