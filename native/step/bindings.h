#pragma once

#include <nanobind/nanobind.h>

namespace core::step {

void bind_step(nanobind::module_& module);

}  // namespace core::step
