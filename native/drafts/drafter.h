// Drafts for one request, from its rules and its own text.
//
// All that it keeps follows from the request's tokens. So a draft does not depend on when it was last asked
// for, nor on any other request. Like a matcher, it needs the core's lock.
#pragma once

#include "drafts/splitter.h"
#include "matching/matcher.h"

namespace core::drafts {

class Drafter {
 public:
  explicit Drafter(Core& core) : core_(&core) {}

  // The context is the tokens that the grammar has not seen: the prompt, any reasoning, or a free output.
  [[nodiscard]] std::size_t context_size() const { return context_ends_.size(); }
  // Its first `kept` tokens stay.
  void set_context(std::size_t kept, Numbers added);

  // `matcher` is where the request stands, or null where no rules of ours apply. The drafts are likely to be
  // allowed, and the caller checks them.
  std::vector<Token> propose(const Matcher* matcher, const Wish& wish);

 private:
  void cut_answer(std::size_t size);
  void follow(const Matcher& matcher);
  void read(Token token);
  [[nodiscard]] std::size_t answer_start() const { return context_ends_.empty() ? 0 : context_ends_.back(); }

  struct Written {
    std::uint32_t start;  // In the transcript.
    Habits habits;        // Before the token.
  };

  Core* core_;
  Transcript transcript_;
  std::vector<std::uint32_t> context_ends_;  // For each token, in the transcript.
  std::unique_ptr<Matcher> reader_;          // It has taken the tokens of `answer_`.
  std::vector<Written> answer_;
  Habits habits_;
};

}  // namespace core::drafts
