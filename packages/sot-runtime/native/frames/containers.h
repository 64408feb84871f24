// What generated code calls to work on Python's own containers, each of exactly the class named.
//
// A function fails by giving null or -1. If it has set no exception it has changed nothing, and
// CPython redoes the operation. Objects that are returned are new references.
#pragma once

#include <Python.h>

#include <cstdint>

namespace sot {
// Each adds its functions' addresses to the dict.
// Waits for the first cache, so that importing this module does not import NumPy.
bool find_numpy_scalars();

bool add_sequence_symbols(PyObject *symbols);
bool add_table_symbols(PyObject *symbols);

template <typename Function>
bool add_symbol(PyObject *symbols, const char *name, Function *function) {
  PyObject *address = PyLong_FromVoidPtr(reinterpret_cast<void *>(function));
  bool added = address && PyDict_SetItemString(symbols, name, address) == 0;
  Py_XDECREF(address);
  return added;
}
} // namespace sot
