// Reads the settled rules of structured_output/language into a Grammar, which holds no Python object.
#pragma once

#include <nanobind/nanobind.h>

#include "terms/frozen.h"

namespace core::python {

// What Python holds. It never owns the grammar itself, so the core may drop one without the interpreter.
struct SharedGrammar {
  explicit SharedGrammar(std::shared_ptr<const Grammar> held) : grammar(std::move(held)) {}

  std::shared_ptr<const Grammar> grammar;
};

SharedGrammar freeze(nanobind::handle root);

}  // namespace core::python
