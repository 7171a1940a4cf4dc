// The step's classes in structured_output._core. Its stub, _core.pyi, documents each call.
#include "step/bindings.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/conversions.h"
#include "step/batch.h"

namespace core::step {
namespace {

using nb::literals::operator""_a;

// Python owns only these holders.
struct SharedIndents {
  std::shared_ptr<const Indents> indents;
};
struct SharedRules {
  std::shared_ptr<const TokenRules> rules;
};

std::vector<Token> tokens_of(const nb::list& list) {
  std::vector<Token> tokens;
  std::ranges::transform(python::ids_of(list), std::back_inserter(tokens), token_of);
  return tokens;
}

void bind_token_rules(nb::module_& module) {
  nb::class_<SharedIndents>(module, "Indents")
      .def("__init__", [](SharedIndents* self, const std::vector<std::array<std::int64_t, 3>>& found) {
        auto indents = std::make_shared<Indents>();
        for (const auto& [token, width, rest] : found)
          indents->by_token.push_back(
              {.token = token_of(token), .width = static_cast<std::uint32_t>(width), .rest = token_of(rest)});
        new (self) SharedIndents{std::move(indents)};
      });
  nb::class_<SharedRules>(module, "TokenRules")
      .def(
          "__init__",
          [](SharedRules* self, const python::SharedFilter& tokens, const SharedIndents& indents,
             std::size_t width, nb::bytes allowed, nb::bytes only_stops, nb::bytes everything,
             nb::bytes every_token) {
            new (self)
                SharedRules{std::make_shared<TokenRules>(TokenRules{.filter = tokens.filter,
                                                                    .indents = indents.indents,
                                                                    .width = width,
                                                                    .allowed = std::move(allowed),
                                                                    .only_stops = std::move(only_stops),
                                                                    .everything = std::move(everything),
                                                                    .every_token = std::move(every_token)})};
          },
          "token_filter"_a, "indents"_a, "width"_a, "allowed"_a, "only_stops"_a, "everything"_a,
          "every_token"_a);
}

void bind_phases(nb::module_& module) {
  nb::class_<Boundary>(module, "Boundary")
      .def(nb::init<std::vector<Token>, bool, bool, std::uint32_t, std::vector<Token>>(),
           "carried"_a = std::vector<Token>(), "takes_token"_a = false, "has_gap"_a = false, "blanks"_a = 0,
           "gap_openers"_a = std::vector<Token>());
  nb::class_<Phase>(module, "Phase")
      .def(
          "__init__",
          [](Phase* self, std::size_t number, bool is_thinking,
             const std::vector<std::pair<Token, Boundary>>& enders, std::vector<Token> openers, Boundary skip,
             std::optional<Token> closer, std::int64_t closing_length, std::int64_t opening_length) {
            new (self) Phase{.number = number,
                             .is_thinking = is_thinking,
                             .enders = {},
                             .openers = std::move(openers),
                             .skip = std::move(skip),
                             .closer = closer.value_or(kNoToken),
                             .closing_length = closing_length,
                             .opening_length = opening_length,
                             .edges = {}};
            for (const auto& [token, boundary] : enders)
              self->enders.push_back({.token = token, .boundary = boundary});
          },
          "number"_a, "is_thinking"_a, "enders"_a, "openers"_a = std::vector<Token>(),
          "skip"_a.sig("...") = Boundary(), "closer"_a = nb::none(), "closing_length"_a = 0,
          "opening_length"_a = 0)
      .def_ro("is_thinking", &Phase::is_thinking)
      .def("may_end_at",
           [](const Phase& self, Token token) {
             return std::ranges::find(self.enders, token, &Ender::token) != self.enders.end();
           })
      .def("remember", [](Phase& self, Token token, const Edge& edge) { self.edges.emplace(token, edge); });
  nb::class_<Edge>(module, "Edge")
      .def("__init__",
           [](Edge* self, const Phase& phase) { new (self) Edge{.phase = &phase, .boundary = {}}; })
      .def("__init__", [](Edge* self, const Boundary& boundary) {
        new (self) Edge{.phase = nullptr, .boundary = std::make_shared<Boundary>(boundary)};
      });
}

// A caller's reasoner may point back at its request, so the collector must see what a course holds.
int traverse_course(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) {
    Py_VISIT(nb::inst_ptr<Course>(self)->tokens.ptr());
    Py_VISIT(nb::inst_ptr<Course>(self)->trail.gate.ptr());
  }
  return 0;
}

int clear_course(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Course>(self)->trail.gate = nb::none();
  return 0;
}

template <auto Field>
void bind_field(nb::class_<Course>& course, const char* name) {
  course.def_prop_ro(name, [](Course& self) { return self.trail.last().*Field; });
}

void bind_position(nb::class_<Course>& course) {
  bind_field<&Position::token>(course, "last_token");
  bind_field<&Position::depth>(course, "depth");
  bind_field<&Position::answered>(course, "answered");
  bind_field<&Position::gate>(course, "gate_number");
  bind_field<&Position::has_ended>(course, "has_ended");
  bind_field<&Position::has_no_answer>(course, "has_no_answer");
  bind_field<&Position::is_steered>(course, "is_steered");
  course.def_prop_ro(
            "phase", [](Course& self) { return self.trail.last().phase; }, nb::rv_policy::reference)
      .def_prop_rw(
          "reasoning_ended", [](Course& self) { return self.trail.last().reasoning_ended; },
          [](Course& self, std::optional<bool> value) { self.trail.last().reasoning_ended = value; },
          nb::for_setter(nb::arg().none()))
      .def_prop_rw(
          "reasoning_end_token_index", [](Course& self) { return self.trail.last().last_of_reasoning; },
          [](Course& self, std::optional<std::int32_t> value) {
            self.trail.last().last_of_reasoning = value;
          },
          nb::for_setter(nb::arg().none()))
      .def(
          "set_phase",
          [](Course& self, nb::handle gate, const Phase* phase, std::uint32_t thought) {
            if (!gate.is_none()) self.keep(gate.attr("table"));
            Position& last = self.trail.last();
            last.gate = gate.is_none() ? 0 : nb::cast<std::uint64_t>(gate.attr("number"));
            last.phase = phase;
            last.thought = thought;
            if (phase != nullptr) last.gap_room = -1;
          },
          "gate"_a.none(), "phase"_a.none(), "thought"_a);
}

void bind_course(nb::module_& module) {
  nb::enum_<Outcome>(module, "Outcome")
      .value("RUNNING", Outcome::Running)
      .value("FINISHED", Outcome::Finished)
      .value("FAILED", Outcome::Failed);
  nb::enum_<Event>(module, "Event")
      .value("NOTHING", Event::Nothing)
      .value("REFUSED", Event::Refused)
      .value("STOPPED", Event::Stopped)
      .value("OUT_OF_BUDGET", Event::OutOfBudget);
  static std::array<PyType_Slot, 3> slots{{{Py_tp_traverse, reinterpret_cast<void*>(traverse_course)},
                                           {Py_tp_clear, reinterpret_cast<void*>(clear_course)},
                                           {0, nullptr}}};
  nb::class_<Course> course(module, "Course", nb::type_slots(slots.data()));
  course
      .def(
          "__init__",
          [](Course* self, const python::SharedCore& core, nb::list tokens, std::uint32_t start,
             nb::handle matcher, const SharedRules& shared, bool needs_answer,
             std::optional<std::int64_t> last_length, std::int64_t reserve,
             std::optional<std::int64_t> thinking, std::optional<std::int64_t> gap) {
            const Allowances allowances{
                .last_length = last_length, .reserve = reserve, .thinking = thinking, .gap = gap};
            new (self) Course(&core, std::move(tokens),
                              Trail(walker_for(matcher, shared.rules), shared.rules, allowances, start),
                              needs_answer);
          },
          "core"_a, "tokens"_a, "start"_a, "matcher"_a.none(), "rules"_a, "needs_answer"_a,
          "last_length"_a.none(), "reserve"_a, "thinking_budget"_a.none(), "gap_room"_a.none())
      .def("fork", [](Course& self, nb::list tokens) { return Course(self, std::move(tokens)); })
      .def("restart", [](Course& self, Course& fresh) { self.restart(fresh); })
      .def_rw("read", &Course::read)
      .def_rw("outcome", &Course::outcome)
      .def_rw("is_stale", &Course::is_stale)
      .def_prop_rw(
          "gate", [](const Course& self) { return self.trail.gate; },
          [](Course& self, nb::object gate) { self.trail.gate = std::move(gate); },
          nb::for_setter(nb::arg().none()))
      .def_prop_ro("has_drifted", &Course::has_drifted)
      .def("advance", &Course::advance)
      .def("is_out_of_budget", &Course::is_out_of_budget)
      .def("read_prompt", &Course::read_prompt)
      .def("read_reasoning", &Course::read_reasoning)
      .def("finish", &Course::finish)
      .def("go_back", &Course::go_back)
      .def("pass_over", &Course::pass_over)
      .def("undo_stop", &Course::undo_stop)
      .def("give", [](Course& self, const nb::list& tokens) { return self.give(tokens_of(tokens)); })
      .def("take_back", &Course::take_back)
      .def("count_in_answer",
           [](Course& self, const nb::list& tokens) { return self.count_in_answer(tokens_of(tokens)); })
      .def("row_after",
           [](Course& self, const nb::list& tokens) { return self.row_after(tokens_of(tokens)); })
      .def("answer_row_after",
           [](Course& self, const nb::list& tokens) { return self.answer_row_after(tokens_of(tokens)); })
      .def("answer_tokens",
           [](Course& self, std::size_t start) { return self.trail.walker().tokens_from(start); })
      .def("is_complete", [](Course& self) { return self.trail.walker().is_complete(); })
      .def("release", &Course::release);
  bind_position(course);
}

}  // namespace

void bind_step(nb::module_& module) {
  bind_token_rules(module);
  bind_phases(module);
  bind_course(module);
  const auto any = [] { return nb::arg().none(); };
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<std::shared_ptr<python::SharedCore>, bool>())
      .def("rows", &Batch::rows)
      .def("fill", &Batch::fill, any(), any(), any(), any())
      .def("validate", &Batch::validate, any(), any())
      .def("validate_all", &Batch::validate_all)
      .def("validate_tree", &Batch::validate_tree, any(), any())
      .def("propose", &Batch::propose)
      .def("advance", &Batch::advance, any())
      .def("advance_all", &Batch::advance_all)
      .def_ro("draft_tokens", &Batch::draft_tokens)
      .def_ro("draft_tokens_refused", &Batch::draft_tokens_refused)
      .def_ro("drafts_proposed", &Batch::drafts_proposed)
      .def_ro("drafts_accepted", &Batch::drafts_accepted);
}

}  // namespace core::step
