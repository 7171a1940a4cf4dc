// The calls of a step, for one request or for a batch.
//
// Python's `Step` derives from this class. The usual request never leaves C++. For any other, one of the
// methods in step/batch.py is called: to check or start it, or to end it.
#pragma once

#include "step/course.h"

namespace core::step {

class Batch {
 public:
  Batch(std::shared_ptr<python::SharedCore> shared, bool keeps_spaces_whole)
      : shared_(std::move(shared)), keeps_spaces_whole_(keeps_spaces_whole) {}

  // The rows, how many each request has, and the ids of those that have failed.
  nb::tuple rows(nb::handle requests, nb::handle drafts, bool last_only);
  // How many rows it has written, or the negative of that if the request has failed.
  std::int64_t fill(nb::handle request, nb::handle buffer, nb::handle first_row, nb::handle given);

  nb::list validate(nb::handle request, nb::handle draft);
  nb::dict validate_all(nb::handle requests, nb::handle drafts);
  std::vector<std::size_t> validate_tree(nb::handle request, nb::handle tree);

  nb::dict propose(nb::handle requests, std::size_t count, double least_chance);

  // False if the request has failed.
  bool advance(nb::handle request);
  // Those that have finished or failed in this call.
  nb::list advance_all(nb::handle requests);

  std::uint64_t draft_tokens = 0;
  std::uint64_t draft_tokens_refused = 0;
  std::uint64_t drafts_proposed = 0;
  std::uint64_t drafts_accepted = 0;

 private:
  // Python's object keeps the course alive.
  struct Held {
    nb::object owner;
    Course* course;
  };

  nb::object self() { return nb::find(this); }
  static Held find_course(nb::handle request);
  Held course_of(nb::handle request, Held found);
  Held course_of(nb::handle request) { return course_of(request, find_course(request)); }
  nb::object read_draft(nb::handle given, Draft& draft);
  template <class Use>
  bool guarded(nb::handle request, const Use& use);
  void add_rows(nb::handle request, Course& course, const Draft& draft, bool last_only,
                std::vector<nb::bytes>& rows);
  nb::object acceptable(nb::handle request, Course& course, nb::handle given);
  void read_tokens(nb::handle request, Course& course);

  std::shared_ptr<python::SharedCore> shared_;
  bool keeps_spaces_whole_;
};

}  // namespace core::step
