// Arrays as generated code sees them. Every function here needs the GIL, but a confined thread may
// make and release arrays of its own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numpy_api.h"

constexpr int kMaxRank = 8;
constexpr int kCOrder[kMaxRank] = {0, 1, 2, 3, 4, 5, 6, 7};

struct Array {
  int64_t refcount; // generated code increments it inline
  char *data;
  int64_t writeable;
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];

  int32_t ndim;
  int32_t typenum;
  PyObject *object; // owned: the original ndarray, or this array once boxed
  Array *base;      // owned: set on views only, and never itself a view
  bool owns_data;   // until boxing hands the buffer to `object`
  uint8_t lines;    // the size of a small buffer that it owns, in cache lines, or else 0
};

static_assert(offsetof(Array, refcount) == 0);
static_assert(offsetof(Array, data) == 8);
static_assert(offsetof(Array, writeable) == 16);
static_assert(offsetof(Array, shape) == 24);
static_assert(offsetof(Array, strides) == 88);

// The item size of a dtype that generated code handles, or 0 for any other.
constexpr int native_itemsize(int64_t typenum) {
  switch (typenum) {
  case NPY_BOOL:
  case NPY_BYTE:
  case NPY_UBYTE:
    return 1;
  case NPY_SHORT:
  case NPY_USHORT:
    return 2;
  case NPY_INT:
  case NPY_UINT:
  case NPY_FLOAT:
    return 4;
  case NPY_LONG:
  case NPY_ULONG:
    return sizeof(long);
  case NPY_LONGLONG:
  case NPY_ULONGLONG:
  case NPY_DOUBLE:
    return 8;
  default:
    return 0;
  }
}

// Likewise for the dtype of an array, which may also be one that only kernels handle.
constexpr int stored_itemsize(int64_t typenum) {
  switch (typenum) {
  case NPY_HALF:
    return 2;
  case NPY_CFLOAT:
    return 8;
  case NPY_CDOUBLE:
    return 16;
  default:
    return native_itemsize(typenum);
  }
}

// Like sot_array_new, with the axes laid out in `order`, outermost first.
Array *new_array_in_order(int64_t typenum, int ndim, const int64_t *shape, const int *order);

extern "C" {
// A C-ordered array. Null, with no exception set, if a size is negative or memory runs out.
Array *sot_array_new(int64_t typenum, int64_t ndim, const int64_t *shape, int64_t zeroed);
// The same with an address of its own but no memory behind it, for a chain's temporary.
Array *sot_array_unbacked(int64_t typenum, int64_t ndim, const int64_t *shape, int64_t number);
// Holds `base` and inherits its dtype and whether it is writeable.
Array *sot_array_view(Array *base, char *data, int64_t ndim, const int64_t *shape_then_strides);
// Holds `ndarray`, which has a native dtype and at most kMaxRank axes. Boxing gives it back.
Array *sot_array_wrap(PyObject *ndarray);
// A new reference to the array's one ndarray, or null with an exception set.
PyObject *sot_array_box(Array *array);
// Accepts null.
void sot_array_release(Array *array);
// 1 if two operands, each given as data, shape and strides, surely share no byte.
int64_t sot_disjoint(int64_t itemsize_a, int64_t ndim_a, const int64_t *a, int64_t itemsize_b,
                     int64_t ndim_b, const int64_t *b);
}
