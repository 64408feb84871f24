// New arrays that are laid out after others, repeat elements, or join the items of a list.
#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "boxing.h"
#include "exports.h"
#include "routines_support.h"

namespace nb = nanobind;

namespace {

// Whether axis `a` should lie outside `b`. Only the models that are long in both have a say.
std::optional<bool> lies_outside(int a, int b, int64_t ndim, const int64_t *models, int64_t count) {
  std::optional<bool> verdict;
  for (int64_t i = 0; i < count; ++i) {
    const Strided model(models + i * (1 + 2 * ndim), ndim);
    if (model.shape[a] != 1 && model.shape[b] != 1)
      verdict = verdict.value_or(true) && std::abs(model.strides[a]) > std::abs(model.strides[b]);
  }
  return verdict;
}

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
    constexpr int64_t kOrdered = 2;
    Array *array = sot_array_unbox(item, typenum, ndim - stacks, kOrdered);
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

// Its axes lie as `np.concatenate` of the models would lay them, or with no model in Fortran order.
// Null if a size is negative or memory runs out.
extern "C" Array *sot_array_arranged(int64_t typenum, int64_t ndim, const int64_t *shape,
                                     const int64_t *models, int64_t count) {
  int order[kMaxRank];
  std::iota(order, order + ndim, 0);
  if (count == 0)
    std::reverse(order, order + ndim);
  for (int next = 1; next < ndim; ++next) {
    int place = next;
    for (int before = next - 1; before >= 0; --before) {
      const std::optional<bool> moves =
          lies_outside(order[next], order[before], ndim, models, count);
      if (moves == false)
        break;
      place = moves ? before : place;
    }
    std::rotate(order + place, order + next, order + next + 1);
  }
  return new_array_in_order(typenum, ndim, shape, order);
}
SOT_EXPORT(sot_array_arranged);

// A view of the number of this type that lies `offset` bytes into each item.
extern "C" Array *sot_array_field(Array *x, int64_t typenum, int64_t offset) {
  int64_t layout[2 * kMaxRank];
  std::copy_n(x->strides, x->ndim, std::copy_n(x->shape, x->ndim, layout));
  Array *view = sot_array_view(x, x->data + offset, x->ndim, layout);
  view->typenum = static_cast<int32_t>(typenum);
  return view;
}
SOT_EXPORT(sot_array_field);

// `np.repeat` of an array in C order, with a count for each position along the axis. Null where
// NumPy raises.
extern "C" Array *sot_repeat(int64_t typenum, int64_t ndim, const int64_t *words, int64_t axis,
                             const int64_t *count_words) {
  const Strided x(words, ndim);
  const Vector<int64_t> counts(count_words);
  int64_t shape[kMaxRank], outer = 1, bytes = stored_itemsize(typenum);
  std::copy_n(x.shape, ndim, shape);
  shape[axis] = 0;
  for (int64_t i = 0; i < counts.size; ++i)
    if (counts[i] < 0 || __builtin_add_overflow(shape[axis], counts[i], &shape[axis]))
      return nullptr;
  Array *result = sot_array_new(typenum, ndim, shape, false);
  for (int each = 0; each < ndim; ++each)
    (each < axis ? outer : bytes) *= each == axis ? 1 : shape[each];
  if (!result || bytes == 0)
    return result;
  const auto fill = [&](auto size) {
    const char *source = x.data;
    char *target = result->data;
    for (int64_t row = 0; row < outer; ++row)
      for (int64_t i = 0; i < counts.size; ++i, source += size)
        for (int64_t left = counts[i]; left > 0; --left, target += size)
          std::memcpy(target, source, size);
  };
  bytes == stored_itemsize(typenum) ? with_size(bytes, fill) : fill(bytes);
  return result;
}
SOT_EXPORT(sot_repeat);

SOT_BIND(m) {
  m.def("array_of_numbers", array_of_numbers,
        "`np.array(items)` if that is a vector of this type. It may give None instead.");
  m.def("joined_arrays", joined_arrays,
        "Stacks or concatenates arrays of one type into `ndim` axes. It may give None instead.");
}
