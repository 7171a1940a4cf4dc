// The module structured_output._core. Its stub, _core.pyi, documents each call.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "masks/recogniser.h"
#include "python/buffers.h"
#include "python/conversions.h"
#include "python/freezing.h"
#include "python/kernel.h"
#include "python/shared_core.h"
#include "step/bindings.h"

namespace core::python {
namespace {

using nb::literals::operator""_a;

struct SharedRecogniser {
  SharedRecogniser(const SharedGrammar& rules, std::uint64_t max_work)
      : recogniser(rules.grammar, max_work) {}

  Recogniser recogniser;
  std::mutex mutex;
};

// Calls a method within a turn.
template <class Method, class... Arguments>
auto in_turn(SharedMatcher& self, Method method, const Arguments&... arguments) {
  const Turn turn = self.shared->turn();
  return std::invoke(method, self.matcher, arguments...);
}

template <class Method, class... Arguments>
auto in_turn(SharedRecogniser& self, Method method, const Arguments&... arguments) {
  const Turn turn(self.mutex, self.recogniser.work);
  return std::invoke(method, self.recogniser, arguments...);
}

void bind_inputs(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind", nb::is_arithmetic())
      .value("TEXT", Kind::Text)
      .value("CHARS", Kind::Chars)
      .value("SEQ", Kind::Seq)
      .value("ALT", Kind::Alt)
      .value("REPEAT", Kind::Repeat)
      .value("BOTH", Kind::Both)
      .value("THEN", Kind::Then)
      .value("EITHER", Kind::Either)
      .value("LOOP", Kind::Loop)
      .value("RULE", Kind::Rule)
      .value("MEMBERS", Kind::Members)
      .value("MARK", Kind::Mark)
      .value("TOKENS", Kind::Tokens)
      .value("PART", Kind::Part);
  module.attr("ENDLESS") = kEndless;
  module.attr("LONGEST") = kLongest;

  nb::class_<SharedGrammar>(module, "Grammar")
      .def(
          "__init__",
          [](SharedGrammar* self, const nb::bytes& words, const std::vector<SharedGrammar>& parts) {
            std::vector<std::shared_ptr<const Grammar>> grammars(parts.size());
            std::ranges::transform(parts, grammars.begin(), &SharedGrammar::grammar);
            new (self) SharedGrammar{std::make_shared<Grammar>(words_of(words), std::move(grammars))};
          },
          "words"_a, "parts"_a)
      .def_prop_ro("words", [](const SharedGrammar& self) { return bytes_of(self.grammar->words()); })
      .def_prop_ro("parts",
                   [](const SharedGrammar& self) {
                     return std::vector<SharedGrammar>(self.grammar->parts().begin(),
                                                       self.grammar->parts().end());
                   })
      .def_prop_ro("size", [](const SharedGrammar& self) { return self.grammar->bytes(); });

  module.def("freeze", &freeze, "root"_a);
  module.def("ints_of", &ints_of, nb::arg().none());

  nb::class_<SharedFilter>(module, "TokenFilter")
      .def(
          "__init__",
          [](SharedFilter* self, const nb::bytes& text_row, std::vector<Token> stops,
             std::vector<Token> final_stops, std::vector<Token> named_stops) {
            new (self) SharedFilter{
                std::make_shared<TokenFilter>(TokenFilter{.text = words_of(text_row),
                                                          .stops = std::move(stops),
                                                          .final_stops = std::move(final_stops),
                                                          .named_stops = std::move(named_stops)})};
          },
          "text_row"_a, "stops"_a, "final_stops"_a, "named_stops"_a);
}

void bind_core(nb::module_& module) {
  nb::class_<SharedCore>(module, "Core")
      .def(
          "__init__",
          [](SharedCore* self, const std::vector<nb::bytes>& tokens, std::size_t words, std::size_t max_bytes,
             std::uint64_t max_work, double mask_seconds) {
            new (self) SharedCore(Vocabulary(strings_of(tokens), words), max_bytes, max_work, mask_seconds);
          },
          "tokens"_a, "words"_a, "max_bytes"_a, "max_work"_a, "mask_seconds"_a)
      .def(
          "matcher",
          [](const std::shared_ptr<SharedCore>& self, const SharedGrammar& rules,
             const SharedFilter& tokens) {
            const Turn turn = self->turn();
            return SharedMatcher{.shared = self,
                                 .matcher = Matcher(self->core, rules.grammar, tokens.filter)};
          },
          "grammar"_a, "token_filter"_a)
      .def("trim", &SharedCore::trim)
      .def("close", &SharedCore::close)
      .def_prop_ro("cached_bytes",
                   [](SharedCore& self) {
                     const Turn turn = self.turn();
                     return self.core.cached_bytes();
                   })
      .def_prop_ro("rows_built", [](SharedCore& self) {
        const Turn turn = self.turn();
        return self.core.rows_built;
      });
}

void bind_matcher(nb::module_& module) {
  using Self = SharedMatcher;
  nb::class_<Self>(module, "Matcher")
      .def("accept",
           [](Self& self, const nb::list& tokens) { return in_turn(self, &Matcher::accept, ids_of(tokens)); })
      .def("count_allowed",
           [](Self& self, const nb::list& tokens) {
             return in_turn(self, &Matcher::count_allowed, ids_of(tokens));
           })
      .def("rollback", [](Self& self, std::size_t count) { in_turn(self, &Matcher::rollback, count); })
      .def("release", [](Self& self) { in_turn(self, &Matcher::release); })
      .def("row", [](Self& self) { return self.shared->row(self.matcher); })
      .def("row_within",
           [](Self& self, std::int64_t left) { return self.shared->row_within(self.matcher, left); })
      .def("tokens_to_end", [](Self& self) { return in_turn(self, &Matcher::tokens_to_end); })
      .def("is_complete", [](Self& self) { return in_turn(self, &Matcher::is_complete); })
      .def("copy",
           [](Self& self) { return Self{.shared = self.shared, .matcher = in_turn(self, &Matcher::copy)}; })
      .def("tokens",
           [](Self& self, std::size_t start) { return in_turn(self, &Matcher::tokens_from, start); })
      .def_prop_ro("depth", [](Self& self) { return in_turn(self, &Matcher::depth); })
      .def_prop_ro("has_ended", [](const Self& self) { return self.matcher.has_ended(); });
}

void bind_recogniser(nb::module_& module) {
  using Self = SharedRecogniser;
  using Position = Recogniser::Position;
  module.attr("REFUSED") = Recogniser::kRefused;
  module.attr("START") = Recogniser::kStart;
  nb::class_<Self>(module, "Recogniser")
      .def(nb::init<const SharedGrammar&, std::uint64_t>(), "grammar"_a, "max_work"_a)
      .def("after",
           [](Self& self, Position at, const nb::bytes& text) {
             return in_turn(self, &Recogniser::after, at, view_of(text));
           })
      .def("either", [](Self& self, Position one,
                        Position other) { return in_turn(self, &Recogniser::either, one, other); })
      .def("is_complete", [](Self& self, Position at) { return in_turn(self, &Recogniser::is_complete, at); })
      .def("next_bytes", [](Self& self, Position at) { return in_turn(self, &Recogniser::next_bytes, at); })
      .def("open_marks", [](Self& self, Position at) { return in_turn(self, &Recogniser::open_marks, at); });
}

}  // namespace
}  // namespace core::python

NB_MODULE(_core, module) {
  // A daemon thread, or a manager that was never closed, may hold a matcher when the interpreter exits.
  nanobind::set_leak_warnings(false);
  const nanobind::object base =
      nanobind::module_::import_("structured_output.errors").attr("StructuredOutputError");
  nanobind::exception<core::LimitError>(module, "LimitError", base).attr("kind") = "limit";
  nanobind::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const core::python::CallError& error) {
          PyErr_SetString(static_cast<PyObject*>(type), error.what());
        }
      },
      base.inc_ref().ptr());
  core::python::bind_inputs(module);
  core::python::bind_core(module);
  core::python::bind_matcher(module);
  core::python::bind_recogniser(module);
  core::python::bind_kernel(module);
  core::step::bind_step(module);
}
