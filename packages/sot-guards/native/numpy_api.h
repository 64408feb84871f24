// NumPy's C API. Its function table is defined in numpy_api.cpp.
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL sot_guards_numpy_api
#ifndef SOT_GUARDS_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace sot {

// False with an exception set if NumPy cannot be loaded.
bool import_numpy();

inline PyArrayObject *as_array(PyObject *value) {
  return PyArray_Check(value) ? reinterpret_cast<PyArrayObject *>(value) : nullptr;
}

// Stricter than `==`, which takes `long` for `long long` although their scalar types differ.
inline bool same_dtype(PyArray_Descr *a, PyArray_Descr *b) {
  return a == b || (a->type_num == b->type_num && PyArray_EquivTypes(a, b));
}

} // namespace sot
