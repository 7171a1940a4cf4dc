#include "step/course.h"

namespace core::step {

Course::Course(Course& other, nb::list list)
    : owner(other.owner),
      tokens(std::move(list)),
      trail(other.trail.fork()),
      read(other.read),
      outcome(other.outcome),
      is_stale(other.is_stale),
      tables_(other.tables_),
      needs_answer_(other.needs_answer_),
      aligned_(other.aligned_) {}

Token Course::token_at(std::size_t index) {
  const nb::object item = nb::borrow(PyList_GetItem(tokens.ptr(), static_cast<Py_ssize_t>(index)));
  if (!item.is_valid()) throw nb::python_error();
  int overflow = 0;
  const std::int64_t id = PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);
  if (id == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return token_of(id);
}

bool Course::is_in_step() { return aligned_ == trail.size() && trail.last().length == read; }

// The tokens after the end are read too, and ignored.
bool Course::has_drifted() { return outcome == Outcome::Finished ? aligned_ < trail.size() : !is_in_step(); }

// Sets what callers see as `reasoning_ended`. Looking ahead never does.
void Course::note_reasoning() {
  Position& last = trail.last();
  if (last.gate == 0 || last.reasoning_ended == true || last.has_no_answer) return;
  if (last.phase == nullptr || last.phase->is_thinking) last.reasoning_ended = last.phase == nullptr;
}

template <class Push>
Event Course::read_with(std::size_t end, const Push& push) {
  trail.count_from(read);
  for (; read < end; ++read) {
    const bool was_in_step = is_in_step();
    if (!push(token_at(read))) return Event::Refused;
    if (was_in_step) aligned_ = trail.size();
    note_reasoning();
    if (trail.last().has_ended) {
      ++read;
      return Event::Stopped;
    }
  }
  note_reasoning();
  return Event::Nothing;
}

Event Course::advance(std::size_t end) {
  if (outcome == Outcome::Finished) read = std::max(read, end);
  if (outcome != Outcome::Running) return Event::Nothing;
  const Event event = read_with(end, [&](Token token) { return trail.push(token); });
  return event == Event::Nothing && is_out_of_budget() ? Event::OutOfBudget : event;
}

bool Course::is_out_of_budget() {
  trail.count_from(read);
  return outcome == Outcome::Running && trail.is_out_of_budget();
}

Event Course::read_prompt(std::size_t end) {
  return read_with(end, [&](Token token) { return trail.push_to_answer(token); });
}

Event Course::read_reasoning() {
  Event event = Event::Nothing;
  while (event == Event::Nothing && trail.last().phase != nullptr && read < tokens.size()) {
    const bool was_in_step = is_in_step();
    trail.count_from(read);
    if (trail.begin_answer_before(token_at(read))) {
      if (was_in_step) aligned_ = trail.size();
    } else {
      event = advance(read + 1);
    }
  }
  note_reasoning();
  return event;
}

bool Course::finish(std::size_t end) {
  catch_up();
  const std::size_t read_before = read;
  const std::size_t aligned_before = aligned_;
  const std::size_t ahead = trail.size() - aligned_;
  if (ahead > 0 && read < end) {
    // The grammar has the last tokens already. What comes before them may be reasoning whose end the caller
    // has found for itself.
    if (end - read < ahead) return false;
    for (std::size_t at = 0; at < ahead; ++at) {
      if (trail.at(aligned_ + at).token != token_at(end - ahead + at)) return false;
    }
    return trail.walker().is_complete();
  }
  const std::size_t size_before = trail.size();
  const Event event = read_with(end, [&](Token token) { return trail.push(token); });
  if (event == Event::Stopped) return true;
  const bool was_in_step = is_in_step();
  const bool has_answer = !needs_answer_ || trail.last().phase == nullptr || trail.skip_reasoning();
  if (event == Event::Nothing && has_answer && trail.walker().is_complete()) {
    if (was_in_step) aligned_ = trail.size();
    note_reasoning();
    return true;
  }
  trail.cut(size_before);
  read = read_before;
  aligned_ = aligned_before;
  return false;
}

bool Course::go_back(std::size_t length) {
  const bool had_drifted = has_drifted();
  std::size_t size = std::min(aligned_, trail.size());
  const auto is_undone = [&](const Position& position) {
    return position.length + (position.is_for_next_token ? 1 : 0) > length;
  };
  while (size > 1 && is_undone(trail.at(size - 1))) --size;
  trail.cut(size);
  aligned_ = size;
  read = trail.last().length;
  is_stale = true;
  return had_drifted;
}

void Course::pass_over(std::size_t length) {
  if (length <= read) return;
  const bool was_in_step = is_in_step();
  trail.jump_to(static_cast<std::uint32_t>(length));
  read = length;
  if (was_in_step) aligned_ = trail.size();
}

void Course::keep(nb::object table) {
  const auto is_it = [&](const nb::object& kept) { return kept.is(table); };
  if (std::ranges::none_of(tables_, is_it)) tables_.push_back(std::move(table));
}

void Course::release() {
  trail.walker().release();
  drafter_.reset();
}

void Course::restart(Course& fresh) { std::swap(*this, fresh); }

void Course::undo_stop() {
  if (!trail.last().has_ended) return;
  if (is_in_step()) --read;
  trail.cut(trail.size() - 1);
  aligned_ = std::min(aligned_, trail.size());
}

Event Course::give(const std::vector<Token>& given) {
  Trail::Detour detour(trail);
  for (const Token token : given) {
    if (!trail.push_to_answer(token)) return Event::Refused;
    if (trail.last().has_ended) break;
  }
  detour.stay_if(true);
  catch_up();
  return trail.last().has_ended ? Event::Stopped : Event::Nothing;
}

// A scheduler usually appends the tokens that it gives to the grammar, sooner or later. They then count as
// read, so that a rollback need not read them again.
void Course::catch_up() {
  while (aligned_ < trail.size() && trail.at(aligned_ - 1).length == read && read < tokens.size() &&
         trail.at(aligned_).token == token_at(read)) {
    ++aligned_;
    ++read;
  }
}

void Course::take_back(std::size_t count) {
  const std::size_t kept = trail.last().answered - std::min<std::size_t>(count, trail.last().answered);
  std::size_t size = trail.size();
  while (trail.at(size - 1).answered > kept) --size;
  trail.cut(size);
  aligned_ = std::min(aligned_, size);
  is_stale = true;
}

std::size_t Course::count_in_answer(const std::vector<Token>& given) {
  const Trail::Detour detour(trail);
  const auto is_taken = [&](Token token) {
    return outcome == Outcome::Running ? trail.push_to_answer(token) : trail.rules().is_stop(token);
  };
  return static_cast<std::size_t>(std::ranges::find_if_not(given, is_taken) - given.begin());
}

}  // namespace core::step
