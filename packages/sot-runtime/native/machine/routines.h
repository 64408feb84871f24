// Native routines that generated code calls by name: joins, gathers, products and random draws.
#pragma once

#include <nanobind/nanobind.h>

// Adds each routine's address to `symbols`, and anything that Python needs to `m`.
void bind_routines(nanobind::module_ &m, nanobind::dict &symbols);
