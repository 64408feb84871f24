// The extension module that generated code runs on: arrays, kernels and programs.
#define SOT_IMPORTS_NUMPY
#include "numpy_api.h"

#include <nanobind/nanobind.h>

#include "exports.h"

namespace nb = nanobind;

NB_MODULE(_machine, m) {
  if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0)
    throw nb::python_error();
  // A compiled function that the user's program keeps until exit is not a leak.
  nb::set_leak_warnings(false);

  for (int typenum = 0; typenum < NPY_NTYPES_LEGACY; ++typenum) {
    PyArray_Descr *dtype = PyArray_DescrFromType(typenum);
    functions_by_type[typenum] = PyDataType_GetArrFuncs(dtype);
    Py_DECREF(dtype); // a built-in dtype lives for ever
  }

  m.attr("SYMBOLS") = nb::dict();
  for (const Export *each = Export::first; each; each = each->next)
    each->bind(m);
}
