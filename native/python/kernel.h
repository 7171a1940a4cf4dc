// The CPU's way from rows to logits, and to a caller's buffer.
#pragma once

#include <nanobind/nanobind.h>

namespace core::python {

void bind_kernel(nanobind::module_& module);

}  // namespace core::python
