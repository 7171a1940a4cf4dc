// Asks a request's drafter, and keeps the tokens that the request would take.
#include "step/course.h"

namespace core::step {

// The fewest tokens that the list has had since it was last asked. See `History` in step/history.py.
std::size_t Course::length_after_cuts() {
  static PyObject* const name = PyUnicode_InternFromString("cuts");
  const auto cuts = nb::borrow<nb::list>(nb::getattr(tokens, name));
  std::size_t length = tokens.size();
  for (; cuts_seen_ < cuts.size(); ++cuts_seen_)
    length = std::min(length, nb::cast<std::size_t>(cuts[cuts_seen_]));
  return length;
}

std::vector<Token> Course::propose(python::SharedCore& shared, const drafts::Wish& wish) {
  if (outcome != Outcome::Running || trail.last().has_ended || wish.count == 0 || is_too_dear_to_guess_)
    return {};
  if (!drafter_) drafter_ = std::make_unique<drafts::Drafter>(shared.core);
  const Position& here = trail.last();
  const Matcher* matcher = here.phase == nullptr ? trail.walker().core_matcher() : nullptr;
  const std::size_t before_answer = here.length - std::min(here.length, here.answered);
  const std::size_t context_size =
      matcher != nullptr ? std::min(before_answer, tokens.size()) : tokens.size();
  const std::size_t kept = std::min({context_size, drafter_->context_size(), length_after_cuts()});
  std::vector<Token> added;
  for (std::size_t index = kept; index < context_size; ++index) added.push_back(token_at(index));

  Draft draft;
  try {
    const python::Turn turn = shared.turn();
    drafter_->set_context(kept, added);
    draft.tokens = drafter_->propose(matcher, wish);
  } catch (const LimitError&) {
    is_too_dear_to_guess_ = true;  // Or every step would spend the same work in vain.
    return {};
  }
  // A stop token saves no pass: the model writes it after the last draft anyway.
  const auto stop =
      std::ranges::find_if(draft.tokens, [&](Token token) { return trail.rules().is_stop(token); });
  draft.tokens.erase(stop, draft.tokens.end());
  draft.tokens.resize(count_allowed(draft));
  awaited_.assign(draft.tokens.rbegin(), draft.tokens.rend());
  awaited_at_ = tokens.size();
  return std::move(draft.tokens);
}

std::size_t Course::count_newly_accepted() {
  std::size_t count = 0;
  for (; !awaited_.empty() && awaited_at_ < tokens.size(); ++awaited_at_) {
    if (token_at(awaited_at_) != awaited_.back()) {
      awaited_.clear();
      break;
    }
    awaited_.pop_back();
    ++count;
  }
  return count;
}

}  // namespace core::step
