#include "drafts/drafter.h"

namespace core::drafts {

void Drafter::set_context(std::size_t kept, Numbers added) {
  if (kept == context_ends_.size() && added.empty()) return;
  cut_answer(0);
  context_ends_.resize(kept);
  transcript_.cut(answer_start());
  for (const Token token : added) {
    transcript_.append(core_->vocabulary.spelling(token));
    context_ends_.push_back(static_cast<std::uint32_t>(transcript_.size()));
  }
}

void Drafter::cut_answer(std::size_t size) {
  if (size >= answer_.size()) return;
  transcript_.cut(answer_[size].start);
  habits_ = answer_[size].habits;
  answer_.resize(size);
  reader_->rollback(reader_->depth() - size);
}

void Drafter::follow(const Matcher& matcher) {
  if (!reader_) reader_ = std::make_unique<Matcher>(matcher.at_start());
  const Numbers tokens = matcher.tokens();
  // Usually they have only grown, and the first test is much the quicker.
  const Numbers known = reader_->tokens();
  if (known.size() > tokens.size() || !std::equal(known.begin(), known.end(), tokens.begin()))
    cut_answer(static_cast<std::size_t>(std::ranges::mismatch(known, tokens).in1 - known.begin()));
  for (const Token token : tokens.subspan(answer_.size())) {
    const std::size_t size = answer_.size();
    try {
      read(token);
    } catch (...) {
      cut_answer(size);
      throw;
    }
  }
}

void Drafter::read(Token token) {
  answer_.push_back({.start = static_cast<std::uint32_t>(transcript_.size()), .habits = habits_});
  Node* state = reader_->state();
  Cache& cache = core_->cache();
  for (const char letter : core_->vocabulary.spelling(token)) {
    const auto byte = static_cast<Byte>(letter);
    // A grammar may take a token as a whole, and have no state for its bytes.
    if (state != cache.store.nothing) {
      const Hint& hint = hint_at(cache.store, cache.states, state);
      if (!hint.is_forced) transcript_.note_place(hint.place);
      habits_.note(hint, byte);
      state = cache.states.step(state, byte);
    }
    transcript_.append(byte);
  }
  reader_->accept(std::array{std::int64_t{token}});
}

std::vector<Token> Drafter::propose(const Matcher* matcher, const Wish& wish) {
  if (matcher != nullptr) {
    follow(*matcher);
  } else {
    cut_answer(0);
  }
  transcript_.index();
  std::size_t latest_start = context_ends_.size() < 2 ? 0 : context_ends_[context_ends_.size() - 2];
  if (!answer_.empty()) latest_start = answer_.back().start;
  Guess guess(*core_, transcript_,
              {.state = matcher != nullptr ? reader_->state() : nullptr,
               .habits = habits_,
               .prompt_end = matcher != nullptr ? answer_start() : 0,
               .latest_token = latest_start});
  return Splitter(core_->vocabulary, guess, wish).split();
}

}  // namespace core::drafts
