#include "step/batch.h"

#include <nanobind/stl/vector.h>

#include "python/buffers.h"

namespace core::step {
namespace {

// It is never freed, so it may be used while the interpreter exits.
PyObject* interned(const char* text) { return PyUnicode_InternFromString(text); }

// Null if there is none.
nb::object attribute(nb::handle object, PyObject* name) {
  PyObject* value = PyObject_GetAttr(object.ptr(), name);
  if (value == nullptr) PyErr_Clear();
  return nb::steal(value);
}

nb::object id_of(nb::handle request) {
  static PyObject* const name = interned("request_id");
  return nb::getattr(request, name);
}

// None if `drafts`, which is a dict, has none.
nb::object draft_of(nb::handle drafts, nb::handle id) {
  PyObject* draft = PyDict_GetItemWithError(drafts.ptr(), id.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return draft == nullptr ? nb::none() : nb::borrow(draft);
}

// False unless `given` is a plain list of plain ints.
bool read_list(nb::handle given, std::vector<Token>& tokens) {
  tokens.clear();
  if (!PyList_CheckExact(given.ptr())) return false;
  tokens.reserve(nb::len(given));
  for (const nb::handle item : nb::borrow<nb::list>(given)) {
    if (!PyLong_CheckExact(item.ptr())) return false;
    int overflow = 0;
    tokens.push_back(token_of(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow)));
  }
  return true;
}

void add_once(nb::dict& by_id, nb::handle id, nb::handle value) {
  const std::size_t size = by_id.size();
  by_id[id] = value;
  if (by_id.size() == size)
    throw python::CallError(std::string("two requests in one batch have the id ") + nb::repr(id).c_str());
}

bool has_rows(nb::handle request) {
  static PyObject* const name = interned("_has_rows");
  return attribute(request, name).ptr() != Py_False;
}

}  // namespace

// Its course is null unless `request` is one that is past compiling.
Batch::Held Batch::find_course(nb::handle request) {
  static PyObject* const handle_name = interned("_handle");
  static PyObject* const course_name = interned("course");
  const nb::object handle = attribute(request, handle_name);
  Held held{.owner = handle.is_valid() ? attribute(handle, course_name) : nb::object(), .course = nullptr};
  if (held.owner.is_valid() && !nb::try_cast(held.owner, held.course, false)) held.course = nullptr;
  return held;
}

Batch::Held Batch::course_of(nb::handle request, Held found) {
  if (found.course != nullptr && found.course->owner == shared_.get() && !found.course->is_stale)
    return found;
  found.owner = self().attr("course_of")(request);
  found.course = nb::cast<Course*>(found.owner);
  return found;
}

// Gives the draft as a plain list, as a tree, or as None if there is none.
nb::object Batch::read_draft(nb::handle given, Draft& draft) {
  draft.parents.clear();
  draft.tokens.clear();
  if (given.is_none() || (PyTuple_CheckExact(given.ptr()) && nb::len(given) == 0)) return nb::none();
  if (read_list(given, draft.tokens)) return nb::borrow(given);
  nb::object plain = self().attr("as_draft")(given);
  if (!read_list(plain, draft.tokens)) {
    read_list(nb::list(nb::object(plain.attr("tokens"))), draft.tokens);
    draft.parents = nb::cast<std::vector<std::int64_t>>(plain.attr("parents"));
    if (draft.parents.size() != draft.tokens.size()) throw std::invalid_argument("a node has no parent");
  }
  return plain;
}

// If `use` throws, the request fails. Python raises again what is not the request's own fault.
template <class Use>
bool Batch::guarded(nb::handle request, const Use& use) {
  nb::object error;
  try {
    use();
    return true;
  } catch (const nb::python_error& raised) {
    error = nb::borrow(raised.value());
  } catch (const LimitError& limit) {
    error = nb::module_::import_("structured_output._core").attr("LimitError")(limit.what());
  }
  self().attr("fail")(request, error);
  return false;
}

void Batch::add_rows(nb::handle request, Course& course, const Draft& draft, bool last_only,
                     std::vector<nb::bytes>& rows) {
  const std::size_t size = rows.size();
  const auto add = [&] {
    return last_only ? course.add_last_row(draft, rows) : course.add_rows(draft, rows);
  };
  bool is_added = false;
  guarded(request, [&] {
    is_added = add();
    if (!is_added) self().attr("fail_at_dead_end")(request);
  });
  if (is_added) return;
  rows.resize(size);
  add();  // It has failed by now, so it gets stop tokens.
}

nb::tuple Batch::rows(nb::handle requests, nb::handle drafts, bool last_only) {
  std::vector<nb::bytes> rows;
  nb::dict counts;
  nb::list failed;
  Draft draft;
  for (const nb::handle request : requests) {
    if (!has_rows(request)) continue;
    const Held held = course_of(request);
    const nb::object id = id_of(request);
    const nb::object plain = read_draft(draft_of(drafts, id), draft);
    if (last_only && !plain.is_none() && !PyList_Check(plain.ptr()))
      throw python::CallError("last_only takes a list of drafts, since a tree has no last row");
    const std::size_t size = rows.size();
    add_rows(request, *held.course, draft, last_only, rows);
    add_once(counts, id, nb::int_(rows.size() - size));
    if (held.course->outcome == Outcome::Failed) failed.append(id);
  }
  shared_->trim();
  return nb::make_tuple(std::move(rows), counts, failed);
}

std::int64_t Batch::fill(nb::handle request, nb::handle buffer, nb::handle first_row, nb::handle given) {
  const Held held = course_of(request);
  Draft draft;
  read_draft(given, draft);
  const python::RowBuffer target(buffer, shared_->core.vocabulary.words());
  const std::size_t first = target.check(first_row, draft.tokens.size() + 1);
  std::vector<nb::bytes> rows;
  if (has_rows(request)) {
    add_rows(request, *held.course, draft, false, rows);
  } else {
    rows.assign(draft.tokens.size() + 1, held.course->trail.rules().everything);
  }
  for (std::size_t at = 0; at < rows.size(); ++at) target.write(first + at, rows[at]);
  shared_->trim();
  return std::ssize(rows) * (held.course->outcome == Outcome::Failed ? -1 : 1);
}

nb::object Batch::acceptable(nb::handle request, Course& course, nb::handle given) {
  Draft draft;
  const nb::object plain = read_draft(given, draft);
  if (plain.is_none()) return nb::list();
  if (!PyList_Check(plain.ptr())) return plain.attr("keep")(validate_tree(request, plain));
  std::size_t count = 0;
  guarded(request, [&] { count = course.count_allowed(draft); });
  draft_tokens += draft.tokens.size();
  draft_tokens_refused += draft.tokens.size() - count;
  PyObject* prefix = PyList_GetSlice(plain.ptr(), 0, static_cast<Py_ssize_t>(count));
  if (prefix == nullptr) throw nb::python_error();
  return nb::steal(prefix);
}

nb::list Batch::validate(nb::handle request, nb::handle draft) {
  const nb::object list = PyList_CheckExact(draft.ptr()) ? nb::borrow(draft) : self().attr("as_list")(draft);
  return nb::borrow<nb::list>(acceptable(request, *course_of(request).course, list));
}

nb::dict Batch::validate_all(nb::handle requests, nb::handle drafts) {
  nb::dict prefixes;
  for (const nb::handle request : requests) {
    const Held held = course_of(request);
    const nb::object id = id_of(request);
    add_once(prefixes, id, acceptable(request, *held.course, draft_of(drafts, id)));
  }
  return prefixes;
}

std::vector<std::size_t> Batch::validate_tree(nb::handle request, nb::handle tree) {
  const Held held = course_of(request);
  Draft draft;
  read_draft(tree, draft);
  std::vector<std::size_t> nodes;
  guarded(request, [&] { nodes = held.course->allowed_nodes(draft); });
  draft_tokens += draft.tokens.size();
  draft_tokens_refused += draft.tokens.size() - nodes.size();
  return nodes;
}

nb::dict Batch::propose(nb::handle requests, std::size_t count, double least_chance) {
  // A text that repeats itself could be guessed for ever.
  constexpr std::size_t kLongestDraft = 1024;
  const drafts::Wish wish{.count = std::min(count, kLongestDraft),
                          .least_chance = least_chance,
                          .keeps_spaces_whole = keeps_spaces_whole_};
  nb::dict proposed;
  for (const nb::handle request : requests) {
    const Held held = course_of(request);
    std::vector<Token> tokens;
    guarded(request, [&] { tokens = held.course->propose(*shared_, wish); });
    drafts_proposed += tokens.size();
    add_once(proposed, id_of(request), nb::cast(tokens));
  }
  return proposed;
}

void Batch::read_tokens(nb::handle request, Course& course) {
  guarded(request, [&] {
    drafts_accepted += course.count_newly_accepted();
    if (const Event event = course.advance(course.tokens.size()); event != Event::Nothing)
      self().attr("conclude")(request, event);
  });
}

bool Batch::advance(nb::handle request) {
  const Held held = course_of(request);
  read_tokens(request, *held.course);
  return held.course->outcome != Outcome::Failed;
}

nb::list Batch::advance_all(nb::handle requests) {
  // A wrong call must move no request, so all are checked first.
  struct Member {
    nb::object request;
    Held held;
    Outcome before;
  };
  std::vector<Member> members;
  for (const nb::handle request : requests) {
    Held found = find_course(request);
    const Outcome before = found.course == nullptr ? Outcome::Running : found.course->outcome;
    members.push_back(
        {.request = nb::borrow(request), .held = course_of(request, std::move(found)), .before = before});
  }
  nb::list ended;
  for (const Member& member : members) {
    read_tokens(member.request, *member.held.course);
    if (member.before == Outcome::Running && member.held.course->outcome != Outcome::Running)
      ended.append(member.request);
  }
  return ended;
}

}  // namespace core::step
