#include "drafts/guess.h"

#include <cmath>

#include "drafts/weights.h"

namespace core::drafts {
namespace {

// Where the output may end, it goes on with about this chance.
constexpr double kGoesOn = 0.7;

const weights::InRoom& weights_in(Room room) {
  if (room == Room::Listed) return weights::kListed;
  return room == Room::Digits ? weights::kDigits : weights::kText;
}

}  // namespace

void Habits::note(const Hint& hint, Byte byte) {
  const bool is_text = hint.room == Room::Text;
  if (is_text || (hint.room == Room::Digits && (is_digit(byte) || byte == '.'))) {
    if (value_length > 0 || !is_blank(byte)) ++value_length;
  } else {
    value_length = 0;
  }
  if (is_text) return spacing.note_text(byte);
  spacing.note(byte);
}

Guess::Guess(Core& core, Transcript& transcript, const Start& start)
    : core_(core),
      transcript_(transcript),
      state_(start.state),
      habits_(start.habits),
      prompt_end_(start.prompt_end),
      start_(transcript.size()),
      latest_token_(core.vocabulary.longest_token(transcript.text_from(start.latest_token)).open) {}

void Guess::end_before(std::size_t index) {
  chances_.resize(index);
  has_ended_ = true;
}

bool Guess::add_byte() {
  Cache& cache = core_.cache();
  core_.work.start_token();
  const bool has_closed_tag = hint_ != nullptr && !hint_->may_end && habits_.spacing.follows_tag();
  hint_ = &hint_at(cache.store, cache.states, state_);
  if (has_closed_tag && hint_->may_end) {
    // An answer usually ends with its tool call, unless it has gone on after an earlier one.
    echoes_.clear();
    transcript_.find_same_place(hint_->place, echoes_);
    if (echoes_.empty()) return false;
  }
  const std::optional<Vote> winner = hint_->is_forced ? Vote{.byte = hint_->lead, .weight = 1} : elect();
  if (!winner) return false;
  if (state_ != nullptr) state_ = cache.states.step(state_, winner->byte);
  if (state_ == cache.store.nothing) return false;

  habits_.note(*hint_, winner->byte);
  transcript_.append(winner->byte);
  transcript_.follow(echoes_);
  const double goes_on = hint_->may_end && hint_->room != Room::Text ? kGoesOn : 1;
  chances_.push_back((chances_.empty() ? 1 : chances_.back()) * winner->weight * goes_on);
  return true;
}

// The winner, with its chance for a weight.
std::optional<Guess::Vote> Guess::elect() {
  votes_.clear();
  double total = weights::kDoubtInsideWord;
  if (!is_copying_word()) {
    total = weights_in(hint_->room).doubt;
    transcript_.find_same_words(echoes_);
    transcript_.find_same_place(hint_->place, echoes_);
    vote_by_rules();
    vote_by_nearby_values();
  }
  for (const Echo& echo : echoes_) vote_by(echo);
  if (votes_.empty()) return std::nullopt;

  for (const Vote& vote : votes_) total += vote.weight;
  const Vote winner = std::ranges::max(votes_, {}, &Vote::weight);
  return Vote{.byte = winner.byte, .weight = winner.weight / total};
}

// Whether the guess has begun a word of a free value, which an echo can finish.
bool Guess::is_copying_word() const {
  if (hint_->reason != Reason::Exit && hint_->reason != Reason::None) return false;
  const auto goes_on = [&](const Echo& echo) { return is_in_word(transcript_.at(echo.at)); };
  return !chances_.empty() && is_in_word(transcript_.last()) && std::ranges::any_of(echoes_, goes_on);
}

// The whitespace that is due, or else `lead`.
Byte Guess::on_the_way_to(Byte lead) const {
  const Spacing& spacing = habits_.spacing;
  const bool is_in_text = hint_->room == Room::Text && !(is_before_value() && spacing.follows_tag());
  const Byte byte = is_in_text ? spacing.next_in_text(lead) : spacing.next_before(lead);
  return hint_->allowed.has(byte) ? byte : lead;
}

void Guess::vote_by_rules() {
  if (hint_->room == Room::Text && hint_->reason == Reason::OnlyWay)
    return cast(hint_->lead, weights::kOnlyWay);
  if (is_before_value()) {
    if (const Byte byte = on_the_way_to(hint_->lead); is_blank(byte)) return cast(byte, weights::kUsualGap);
    if (hint_->room == Room::Text) return;  // Few strings are empty.
  }
  if (hint_->reason != Reason::None) cast_for_lead(weight_of_lead());
}

double Guess::weight_of_lead() const {
  switch (hint_->reason) {
    case Reason::OnlyWay:
      return weights::kOnlyWay;
    case Reason::NextKey:
      return weights::kNextKey;
    case Reason::Choice:
      return hint_->closer != 0 || is_blank(on_the_way_to(hint_->lead)) ? weights::kComma : weights::kChoice;
    default:
      break;
  }
  if (hint_->lead == '<' && transcript_.last() == '\n') {
    // A line of its own is for the tag that ends a value, or for the next tool call.
    if (!hint_->may_end) return weights::kComma;
    if (habits_.spacing.follows_tag()) return weights::kNextCall;
  }
  const bool ends_words = hint_->room == Room::Text && !hint_->may_end && is_in_word(transcript_.last());
  return ends_words ? weights::kEndOfWords : weights::kEndOfOthers;
}

void Guess::cast_for_lead(double weight) {
  if (hint_->closer != 0) {
    cast(on_the_way_to(hint_->closer), weight * weights::kCloserForComma);
    if (habits_.spacing.has_gap()) return;  // No comma stands after whitespace.
  }
  cast(on_the_way_to(hint_->lead), weight);
}

void Guess::vote_by_nearby_values() {
  if (!is_before_value() || hint_->may_end || is_blank(on_the_way_to(0))) return;
  const bool wants_number = hint_->room == Room::Digits;
  for (const Nearby& value : transcript_.find_nearby(wants_number, prompt_end_)) {
    double weight =
        (wants_number ? weights::kNearbyNumber : weights::kNearbyName) / std::sqrt(value.distance);
    for (std::uint32_t word = 0; word < value.words_back; ++word) weight *= weights::kPerWordBack;
    cast(transcript_.at(value.at), weight);
    echoes_.push_back({.at = value.at, .exact = 0, .alike = 0, .is_same_place = false});
  }
}

void Guess::vote_by(const Echo& echo) {
  const double weight = weight_of(echo);
  const double ends = chance_that_value_ends(echo);
  if (ends > 0) cast_for_lead(weight * ends);
  cast(transcript_.at(echo.at), weight * (1 - ends));
}

double Guess::weight_of(const Echo& echo) const {
  const weights::InRoom& room = weights_in(hint_->room);
  double weight = room.echo * (echo.exact + 1) * (echo.alike + 1);
  if (echo.is_same_place) weight *= room.same_place;
  if (is_in_word(transcript_.last()) && is_in_word(transcript_.at(echo.at))) weight *= room.inside_word;
  if (habits_.value_length > 0 && echo.exact >= habits_.value_length) weight *= weights::kWholeValue;
  if (is_before_value() && !echo.is_same_place) weight *= weights::kBeforeValue;
  // The end of a prompt has the question, and matters as much late in the answer as early.
  const std::size_t distance = (echo.at < prompt_end_ ? prompt_end_ : transcript_.size()) - echo.at;
  return weight / std::sqrt(1 + (3 * static_cast<double>(distance) / weights::kHalvingDistance));
}

// The prompt has no quotation mark where a value ends, but it has the end of a word.
double Guess::chance_that_value_ends(const Echo& echo) const {
  const Byte mark = transcript_.at(echo.at);
  const bool ends_word = is_in_word(transcript_.last()) && !is_in_word(mark);
  if (!ends_word || echo.at >= prompt_end_ || hint_->reason != Reason::Exit || hint_->may_end) return 0;
  const Byte next = echo.at + 1 < transcript_.size() ? transcript_.at(echo.at + 1) : Byte{' '};
  if (!hint_->allowed.has(mark) || mark == '\n' || (hint_->room == Room::Digits && !is_digit(next))) return 1;
  if (is_blank(mark)) return is_capital(next) ? weights::kEndsAtJoint : weights::kEndsAtSpace;
  return is_in_word(next) && next < 0x80 ? weights::kEndsAtJoint : weights::kEndsAtClause;
}

void Guess::cast(Byte byte, double weight) {
  if (!hint_->allowed.has(byte)) return;
  // After the token `"`, no comma comes. The model would have written the token `",`.
  if (chances_.empty() && latest_token_ != kRoot) {
    const Branch longer = core_.vocabulary.child(latest_token_, byte);
    if (longer != kRoot && !core_.vocabulary.tokens_at(longer).empty())
      weight *= is_letter(byte) ? weights::kUnjoinedLetter : weights::kUnjoinedMark;
  }
  const auto known = std::ranges::find(votes_, byte, &Vote::byte);
  if (known == votes_.end()) return votes_.push_back({.byte = byte, .weight = weight});
  known->weight += weight;
}

}  // namespace core::drafts
