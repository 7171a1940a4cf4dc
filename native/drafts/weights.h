// How much each vote counts in a guess. Only their ratios matter.
//
// They were fitted to outputs that the benchmark reports apart from the others, and then rounded. A poor
// weight costs forward passes, and can never change an output.
#pragma once

namespace core::drafts::weights {

// The votes of the rules.
inline constexpr double kOnlyWay = 60;
inline constexpr double kNextCall = 600;  // After a tool call and a line break.
inline constexpr double kUsualGap = 30;
inline constexpr double kNextKey = 20;
inline constexpr double kComma = 5;
inline constexpr double kChoice = 2;
inline constexpr double kEndOfWords = 1.5;      // To end a string after a word.
inline constexpr double kEndOfOthers = 0.1;     // To end a string after a mark, or a number.
inline constexpr double kCloserForComma = 0.6;  // As a share of the comma's vote.

// The vote of an echo grows with its length, and is multiplied by those of these that apply.
struct InRoom {
  double echo;
  double same_place;
  double inside_word;
  double doubt;  // The vote for a byte that nobody has thought of.
};
inline constexpr InRoom kListed{.echo = 0.003, .same_place = 4, .inside_word = 200, .doubt = 0.1};
inline constexpr InRoom kDigits{.echo = 0.035, .same_place = 3, .inside_word = 4, .doubt = 0.5};
inline constexpr InRoom kText{.echo = 0.05, .same_place = 1, .inside_word = 5, .doubt = 2};
inline constexpr double kWholeValue = 5;         // It has all of the value so far.
inline constexpr double kBeforeValue = 0.2;      // It has none of it, and is from another place.
inline constexpr double kHalvingDistance = 500;  // In bytes.
inline constexpr double kDoubtInsideWord = 0.05;

// The vote of a value that stands in the prompt soon after a word that was just written.
inline constexpr double kNearbyNumber = 5;
inline constexpr double kNearbyName = 2;
inline constexpr double kPerWordBack = 0.7;

// The chance that a value which is copied from the prompt ends at this mark there.
inline constexpr double kEndsAtSpace = 0.6;
inline constexpr double kEndsAtClause = 0.8;
inline constexpr double kEndsAtJoint = 0.1;  // As in "New York" and "v1.2".

// For a byte that would have made a longer token with the model's latest.
inline constexpr double kUnjoinedLetter = 0.3;
inline constexpr double kUnjoinedMark = 0.05;

}  // namespace core::drafts::weights
