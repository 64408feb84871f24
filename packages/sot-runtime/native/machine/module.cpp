// The extension module that generated code runs on: arrays, kernels and programs.
#define SOT_IMPORTS_NUMPY
#include "numpy_api.h"

#include <nanobind/nanobind.h>

#include "exports.h"
#include "memory.h"
#include "program.h"
#include "routines.h"
#include "tiles.h"

namespace nb = nanobind;

NB_MODULE(_machine, m) {
  if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0)
    throw nb::python_error();
  // A compiled function that the user's program keeps until exit is not a leak.
  nb::set_leak_warnings(false);

  nb::dict symbols;
#define EXPORT(name) symbols[#name] = reinterpret_cast<uintptr_t>(&name)
  EXPORT(sot_array_new);
  EXPORT(sot_array_view);
  EXPORT(sot_array_wrap);
  EXPORT(sot_array_box);
  EXPORT(sot_array_release);
  EXPORT(sot_disjoint);
  EXPORT(sot_launch);
  EXPORT(sot_tile_call);
#undef EXPORT
  bind_plan(m);
  bind_program(m, symbols);
  bind_routines(m, symbols);
  m.attr("SYMBOLS") = symbols;
  for (const Export *each = Export::first; each; each = each->next)
    each->bind(m);

  m.def("pooled_bytes", pooled_bytes);
  m.attr("POOL_LIMIT") = kPoolLimit;
}
