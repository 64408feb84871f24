// How an array lies in memory, in the five classes that compiled code tells apart.
#pragma once

#include "numpy_api.h"
#include "sot_guards_api.h"

#include <cstdlib>

namespace sot {

// Indexed by SOT_LAYOUT_*.
constexpr const char *kLayoutNames[] = {"C", "F", "ordered", "any", "unusable"};

inline bool has_ordered_strides(PyArrayObject *array) {
  npy_intp previous = NPY_MAX_INTP;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) <= 1)
      continue;
    npy_intp stride = PyArray_STRIDE(array, axis);
    if (stride == 0 || stride == NPY_MIN_INTP || std::abs(stride) > previous)
      return false;
    previous = std::abs(stride);
  }
  return true;
}

inline int layout_of(PyArrayObject *array) {
  if (!PyArray_ISALIGNED(array) || PyArray_ISBYTESWAPPED(array))
    return SOT_LAYOUT_UNUSABLE;
  if (PyArray_IS_C_CONTIGUOUS(array))
    return SOT_LAYOUT_C;
  if (PyArray_IS_F_CONTIGUOUS(array))
    return SOT_LAYOUT_F;
  return PyArray_NDIM(array) == 1 || has_ordered_strides(array) ? SOT_LAYOUT_ORDERED
                                                                : SOT_LAYOUT_ANY;
}

inline int array_layout(PyObject *value) {
  PyArrayObject *array = as_array(value);
  return array ? layout_of(array) : SOT_LAYOUT_UNUSABLE;
}

} // namespace sot
