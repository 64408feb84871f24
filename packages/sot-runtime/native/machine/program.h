#pragma once

#include <nanobind/nanobind.h>

// Adds Program and Exit to the module, and the boxing helpers to its symbols.
void bind_program(nanobind::module_ &m, nanobind::dict &symbols);
