// Moves values between Python objects and the words that generated code works on.
// A scalar's value is in the low bytes of its word. Every function here needs the GIL.
#pragma once

#include <cstdint>

#include "array.h"

// What sot_scalar_unbox takes for Python's own scalars, in place of a NumPy type number.
enum PythonKind : int64_t { kPythonBool = -1, kPythonInt = -2, kPythonFloat = -3 };

extern "C" {
// A NumPy scalar of a native dtype, or null with an exception set.
PyObject *sot_scalar_box(int64_t typenum, int64_t bits);
// 1 if `object` has exactly that type and fits a word, else 0. Sets no exception.
int64_t sot_scalar_unbox(PyObject *object, int64_t kind, int64_t *bits);
// Null, with no exception set, unless `object` is an exact, aligned ndarray in native byte order
// with that dtype and rank, of which the SOT_LAYOUT_* claim is true.
Array *sot_array_unbox(PyObject *object, int64_t typenum, int64_t ndim, int64_t layout);
// A new list or tuple of borrowed items, or null with an exception set.
PyObject *sot_pack(int64_t is_list, PyObject *const *items, int64_t n);
}
