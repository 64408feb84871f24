// Arrays made of the items of a list.
#include <algorithm>
#include <utility>

#include "boxing.h"
#include "exports.h"
#include "routines.h"
#include "sot_guards_api.h"

namespace nb = nanobind;

namespace {

nb::object boxed(Array *array) {
  PyObject *object = sot_array_box(array);
  sot_array_release(array);
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

// Writes one number of a list. Among floats, an int counts as a float.
bool read_number(PyObject *item, int typenum, int64_t *bits, bool &is_own_type) {
  const int64_t python = typenum == NPY_DOUBLE  ? kPythonFloat
                         : typenum == NPY_INT64 ? kPythonInt
                         : typenum == NPY_BOOL  ? kPythonBool
                                                : int64_t{typenum};
  if (sot_scalar_unbox(item, python, bits) || sot_scalar_unbox(item, typenum, bits))
    return is_own_type = true;
  if (typenum != NPY_DOUBLE || !sot_scalar_unbox(item, kPythonInt, bits))
    return false;
  const double value = double(*bits);
  std::memcpy(bits, &value, sizeof value);
  return true;
}

nb::object array_of_numbers(nb::list items, int typenum) {
  const int64_t count = items.size(), itemsize = native_itemsize(typenum);
  Array *result = itemsize ? sot_array_new(typenum, 1, &count, false) : nullptr;
  bool fits = result, has_own_type = false;
  with_size(itemsize, [&](auto size) {
    for (int64_t i = 0, bits[2] = {}; fits && i < count; ++i) {
      fits = read_number(PyList_GET_ITEM(items.ptr(), i), typenum, bits, has_own_type);
      std::memcpy(result->data + i * size, bits, size);
    }
  });
  if (fits && has_own_type)
    return boxed(result);
  sot_array_release(result);
  return nb::none();
}

// An item of a list as a part of a joined array, with an axis of size 1 added if it is stacked.
struct Part {
  // False unless the item is a plain array of that type whose axes lie in C order.
  bool read(PyObject *item, int typenum, int ndim, int axis, bool stacks) {
    Array *array = sot_array_unbox(item, typenum, ndim - stacks, SOT_LAYOUT_ORDERED);
    if (!array)
      return false;
    data = array->data;
    for (int each = 0, own = 0; each < ndim; ++each) {
      const bool is_new = stacks && each == axis;
      shape[each] = is_new ? 1 : array->shape[own];
      strides[each] = is_new ? 0 : array->strides[own++];
    }
    sot_array_release(array); // the list holds the memory
    return true;
  }

  const char *data;
  int64_t shape[kMaxRank], strides[kMaxRank];
};

nb::object joined_arrays(nb::list items, int typenum, int ndim, int axis, bool stacks) {
  const int64_t count = items.size();
  if (count == 0 || ndim > kMaxRank || axis < 0 || axis >= ndim)
    return nb::none();
  Part part;
  int64_t shape[kMaxRank], total = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!part.read(PyList_GET_ITEM(items.ptr(), i), typenum, ndim, axis, stacks))
      return nb::none();
    total += std::exchange(part.shape[axis], 0);
    if (i == 0)
      std::copy_n(part.shape, ndim, shape);
    if (!std::equal(shape, shape + ndim, part.shape))
      return nb::none();
  }
  shape[axis] = total;
  Array *result = sot_array_new(typenum, ndim, shape, false);
  if (!result)
    return nb::none();
  char *target = result->data;
  for (int64_t i = 0; i < count; ++i) {
    part.read(PyList_GET_ITEM(items.ptr(), i), typenum, ndim, axis, stacks);
    if (const PairWalk walk(ndim, part.shape, result->strides, part.strides); walk.count > 0)
      with_size(stored_itemsize(typenum),
                [&](auto size) { walk.copy<decltype(size)::value>(target, part.data); });
    target += part.shape[axis] * result->strides[axis];
  }
  return boxed(result);
}

} // namespace

SOT_BIND(m) {
  m.def("array_of_numbers", array_of_numbers,
        "`np.array(items)` if that is a vector of this type. It may give None instead.");
  m.def("joined_arrays", joined_arrays,
        "Stacks or concatenates arrays of one type into `ndim` axes. It may give None instead.");
}
