// One request's prompt and output as bytes, indexed to find where its latest words stood before.
//
// It works on bytes and not on tokens, since the prompt's ` Paris` is split otherwise than the answer's
// `"Paris`.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "drafts/bytes.h"

namespace core::drafts {

// An earlier position that resembles the end of the text. What stands there may come again.
struct Echo {
  std::uint32_t at;
  std::uint32_t exact;  // How many bytes before the two are the same, but for capitals.
  std::uint32_t alike;  // The same, where one digit is as good as another.
  bool is_same_place;   // In the grammar.
};

// A number or a name that stands in the prompt soon after a word which the output has just used.
// After `"radius": `, that is the 3 of "a circle with a radius of 3".
struct Nearby {
  std::uint32_t at;
  std::uint32_t distance;    // From that word.
  std::uint32_t words_back;  // In the output.
};

class Transcript {
 public:
  [[nodiscard]] std::size_t size() const { return text_.size(); }
  [[nodiscard]] Byte at(std::size_t index) const { return static_cast<Byte>(text_[index]); }
  [[nodiscard]] std::string_view text_from(std::size_t start) const {
    return std::string_view(text_).substr(start);
  }
  [[nodiscard]] Byte last() const { return text_.empty() ? 0 : at(size() - 1); }

  // No echo is found among new bytes until `index` is called. So a guess is cheap to add and to cut.
  void append(std::string_view bytes) { text_ += bytes; }
  void append(Byte byte) { text_ += static_cast<char>(byte); }
  // Says at which place of the grammar the next byte is written.
  void note_place(std::uint32_t place);
  void index();
  void cut(std::size_t size);

  // Each adds to `echoes` the latest few that it lacks.
  void find_same_words(std::vector<Echo>& echoes) const;
  void find_same_place(std::uint32_t place, std::vector<Echo>& echoes) const;
  // Moves each echo past the byte that was just appended, and drops those that have another there.
  void follow(std::vector<Echo>& echoes) const;
  [[nodiscard]] std::vector<Nearby> find_nearby(bool wants_number, std::size_t prompt_end) const;

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Visit {
    std::uint32_t at;
    std::uint32_t key;
    std::uint32_t earlier;  // The visit before it with the same key.
  };

  [[nodiscard]] std::size_t bucket_at(std::size_t position) const;
  [[nodiscard]] std::uint32_t key_of(std::uint32_t place) const;
  [[nodiscard]] Echo echo_at(std::size_t position, bool is_same_place) const;
  [[nodiscard]] std::size_t end_of_word_before(std::size_t position, std::size_t first) const;
  [[nodiscard]] bool starts_value(std::size_t position, bool wants_number) const;
  void find_from(std::size_t position, std::vector<Echo>& echoes) const;

  std::string text_;
  // Positions that follow the same word are chained, from the latest back.
  std::vector<std::uint32_t> latest_;   // By bucket.
  std::vector<std::uint32_t> earlier_;  // By position.
  std::vector<Visit> visits_;
  std::unordered_map<std::uint32_t, std::uint32_t> latest_visit_;
};

}  // namespace core::drafts
