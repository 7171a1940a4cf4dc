// A request's trail beside its list of tokens: which of them are read, and whether the request is over.
//
// Usually the trail has just the tokens that are read. The lower layer can part the two, since it gives
// tokens to the grammar and takes them back without touching the list. The trail has then *drifted*.
#pragma once

#include "drafts/drafter.h"
#include "step/trail.h"

namespace core::step {

enum class Outcome : std::uint8_t { Running, Finished, Failed };

// What reading has come upon that Python must deal with.
enum class Event : std::uint8_t { Nothing, Refused, Stopped, OutOfBudget };

// Node `i` is `tokens[i]` after node `parents[i]`, or after the root for -1. A list has no parents.
struct Draft {
  std::vector<Token> tokens;
  std::vector<std::int64_t> parents;

  [[nodiscard]] bool is_tree() const { return !parents.empty(); }
};

class Course {
 public:
  Course(const void* manager, nb::list list, Trail&& own, bool needs_answer)
      : owner(manager),
        tokens(std::move(list)),
        trail(std::move(own)),
        read(trail.last().length),
        needs_answer_(needs_answer) {}
  Course(Course& other, nb::list list);

  // Each reads the tokens up to `end`. The part of an answer that is in the prompt is free of the budget.
  Event advance(std::size_t end);
  Event read_prompt(std::size_t end);
  // Stops where the answer begins.
  Event read_reasoning();
  // Reads up to `end` if the answer is then complete, and otherwise changes nothing.
  bool finish(std::size_t end);
  // Goes back to `length` tokens. True if it had drifted, and so may stand before that.
  bool go_back(std::size_t length);

  // The lower layer. `give` takes all of the tokens up to a stop token, or none.
  Event give(const std::vector<Token>& given);
  void take_back(std::size_t count);
  std::size_t count_in_answer(const std::vector<Token>& given);

  // The nodes whose whole path is allowed, in order.
  std::vector<std::size_t> allowed_nodes(const Draft& draft);
  std::size_t count_allowed(const Draft& draft);
  // Adds the present row, and one for each node. False, with nothing added, if the present one is empty.
  bool add_rows(const Draft& draft, std::vector<nb::bytes>& rows);
  bool add_last_row(const Draft& draft, std::vector<nb::bytes>& rows);
  // The row after `ahead`, or none if that is refused. For the second, only the answer has a say.
  std::optional<nb::bytes> row_after(const std::vector<Token>& ahead);
  std::optional<nb::bytes> answer_row_after(const std::vector<Token>& ahead);

  // Tokens that may well come next, and that `count_allowed` takes.
  std::vector<Token> propose(python::SharedCore& shared, const drafts::Wish& wish);
  // How many more of those have been appended since it was last asked.
  std::size_t count_newly_accepted();
  // Frees what it can find again from its tokens.
  void release();

  // Takes the tokens before `length` for reasoning that need not be read.
  void pass_over(std::size_t length);
  // Keeps alive the table that owns some phases, since any position may stand at one.
  void keep(nb::object table);
  // Trades places with a course that has read nothing.
  void restart(Course& fresh);
  // For an output that has failed its final check.
  void undo_stop();
  [[nodiscard]] bool has_drifted();
  bool is_out_of_budget();

  const void* owner;  // Its manager's core.
  nb::list tokens;
  Trail trail;
  std::size_t read;
  Outcome outcome = Outcome::Running;
  // The reasoner has changed, or a caller has assigned something, and Python has yet to say what that means.
  bool is_stale = true;

 private:
  template <class Push>
  Event read_with(std::size_t end, const Push& push);
  template <class Look>
  void visit(const Draft& draft, const Look& look);
  Token token_at(std::size_t index);
  bool is_in_step();
  void note_reasoning();
  void count_all_tokens() { trail.count_from(tokens.size()); }
  void catch_up();
  bool push_draft(Token token);
  nb::bytes row_after_draft();
  std::size_t length_after_cuts();

  std::vector<nb::object> tables_;
  std::unique_ptr<drafts::Drafter> drafter_;  // Made when it is first needed.
  bool is_too_dear_to_guess_ = false;
  std::size_t cuts_seen_ = 0;
  // For the statistics: the proposed tokens that may yet be appended, the next one last, and its index.
  std::vector<Token> awaited_;
  std::size_t awaited_at_ = 0;
  bool needs_answer_;
  std::size_t aligned_ = 1;  // How many positions are known to be those of the list's tokens.
};

}  // namespace core::step
