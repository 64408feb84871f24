#include "array.h"

#include <cstdlib>

#include "confinement.h"
#include "exports.h"
#include "memory.h"

namespace {

constexpr int kLine = 64, kMostLines = 32, kMostIdleOfASize = 16, kMostIdleHeaders = 1024;

struct IdleList {
  Array *pop() {
    Array *array = first;
    if (array)
      *this = {array->base, count - 1};
    return array;
  }
  void push(Array *array) {
    array->base = first;
    *this = {array, count + 1};
  }

  Array *first; // linked through `base`
  int count;
};

// A loop over small arrays makes and drops a few on each trip, so they wait with their buffers.
struct Idle {
  IdleList headers, by_lines[kMostLines + 1];
};

Array *new_header(int64_t typenum, int64_t ndim, char *data, bool writeable) {
  Array *array = stock<Idle>().headers.pop();
  if (!array && !(array = static_cast<Array *>(std::malloc(sizeof(Array)))))
    Py_FatalError("no memory for an array header"); // making a view has no way to fail
  array->refcount = 1;
  array->data = data;
  array->writeable = writeable;
  array->ndim = static_cast<int32_t>(ndim);
  array->typenum = static_cast<int32_t>(typenum);
  array->object = nullptr;
  array->base = nullptr;
  array->owns_data = false;
  array->lines = 0;
  return array;
}

void release_header(Array *array) {
  IdleList &idle = stock<Idle>().headers;
  idle.count == kMostIdleHeaders ? std::free(array) : idle.push(array);
}

// Sets the shape and the strides, and returns the size in bytes, or -1 if there can be none such.
int64_t lay_out(Array *array, const int64_t *shape, const int *order) {
  int64_t bytes = stored_itemsize(array->typenum);
  const int ndim = array->ndim;
  bool empty = false, valid = true;
  for (int position = ndim - 1; position >= 0; --position) {
    const int axis = order[position];
    array->shape[axis] = shape[axis];
    array->strides[axis] = bytes;
    if (shape[axis] == 0)
      empty = true;
    else if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes))
      valid = false;
  }
  if (empty) { // NumPy gives a fresh empty array zero strides
    bytes = 0;
    for (int axis = 0; axis < ndim; ++axis)
      array->strides[axis] = 0;
  }
  return valid ? bytes : -1;
}

__attribute__((noinline)) Array *allocate(int64_t typenum, int ndim, const int64_t *shape,
                                          const int *order, bool zeroed) {
  Array *array = new_header(typenum, ndim, nullptr, true);
  int64_t bytes = lay_out(array, shape, order);
  if (bytes > 0 && bytes <= kMostLines * kLine) {
    array->lines = static_cast<uint8_t>((bytes + kLine - 1) / kLine);
    bytes = array->lines * kLine;
  }
  if (bytes < 0 || !(array->data = allocate_buffer(bytes, zeroed))) {
    release_header(array);
    return nullptr;
  }
  array->owns_data = true;
  return array;
}

// Null unless the array is small and one of its size is idle.
inline Array *reuse(int64_t typenum, int ndim, const int64_t *shape) {
  int64_t bytes = stored_itemsize(typenum);
  for (int axis = 0; axis < ndim; ++axis)
    if (static_cast<uint64_t>(shape[axis]) > kMostLines * kLine ||
        (bytes *= shape[axis]) > kMostLines * kLine)
      return nullptr;
  Array *array = stock<Idle>().by_lines[(bytes + kLine - 1) / kLine].pop();
  if (!array)
    return nullptr;
  array->refcount = array->writeable = 1;
  array->ndim = ndim;
  array->typenum = static_cast<int32_t>(typenum);
  array->base = nullptr;
  bytes = stored_itemsize(typenum);
  for (int axis = ndim - 1; axis >= 0; bytes *= shape[axis--]) {
    array->shape[axis] = shape[axis];
    array->strides[axis] = bytes;
  }
  return array;
}

__attribute__((noinline)) void destroy(Array *array) {
  PyObject *object = array->object;
  Array *base = array->base;
  if (array->owns_data)
    release_buffer(array->data);
  release_header(array);
  Py_XDECREF(object);
  sot_array_release(base);
}

// An ndarray over the array's memory, which it does not own yet.
PyArrayObject *describe(const Array *array) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  return reinterpret_cast<PyArrayObject *>(
      PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(array->typenum), array->ndim,
                           reinterpret_cast<const npy_intp *>(array->shape),
                           reinterpret_cast<const npy_intp *>(array->strides), array->data,
                           array->writeable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

bool attach_memory(Array *array, PyArrayObject *ndarray) {
  if (array->base) {
    PyObject *base = sot_array_box(array->base);
    return base && PyArray_SetBaseObject(ndarray, base) == 0;
  }
  PyObject *handler = buffer_handler();
  if (!handler)
    return false;
  reinterpret_cast<PyArrayObject_fields *>(ndarray)->mem_handler = Py_NewRef(handler);
  PyArray_ENABLEFLAGS(ndarray, NPY_ARRAY_OWNDATA);
  array->owns_data = false;
  array->lines = 0;
  return true;
}

} // namespace

Array *new_array_in_order(int64_t typenum, int ndim, const int64_t *shape, const int *order) {
  return allocate(typenum, ndim, shape, order, false);
}

Array *sot_array_new(int64_t typenum, int64_t ndim, const int64_t *shape, int64_t zeroed) {
  Array *idle = zeroed ? nullptr : reuse(typenum, static_cast<int>(ndim), shape);
  return idle ? idle : allocate(typenum, static_cast<int>(ndim), shape, kCOrder, zeroed);
}

Array *sot_array_unbacked(int64_t typenum, int64_t ndim, const int64_t *shape, int64_t number) {
  // No process has such addresses, so tests for overlap still give the right answers.
  constexpr int64_t kFirstAddress = int64_t{1} << 60, kMostBytes = int64_t{1} << 46;
  char *data = reinterpret_cast<char *>(kFirstAddress + 2 * kMostBytes * number);
  Array *array = new_header(typenum, ndim, data, true);
  if (const int64_t bytes = lay_out(array, shape, kCOrder); bytes >= 0 && bytes <= kMostBytes)
    return array;
  release_header(array);
  return nullptr;
}
SOT_EXPORT(sot_array_unbacked);

Array *sot_array_view(Array *base, char *data, int64_t ndim, const int64_t *shape_then_strides) {
  Array *view = new_header(base->typenum, ndim, data, base->writeable);
  for (int axis = 0; axis < ndim; ++axis) {
    view->shape[axis] = shape_then_strides[axis];
    view->strides[axis] = shape_then_strides[ndim + axis];
  }
  view->base = base->base ? base->base : base;
  ++view->base->refcount;
  return view;
}

Array *sot_array_wrap(PyObject *object) {
  // NumPy's private flag on the results of broadcast_arrays. Only NumPy can give that warning.
  constexpr unsigned kWarnOnWrite = 1u << 31;
  auto *ndarray = reinterpret_cast<PyArrayObject *>(object);
  const bool writeable = PyArray_ISWRITEABLE(ndarray) && !(PyArray_FLAGS(ndarray) & kWarnOnWrite);
  Array *array =
      new_header(PyArray_TYPE(ndarray), PyArray_NDIM(ndarray), PyArray_BYTES(ndarray), writeable);
  for (int axis = 0; axis < array->ndim; ++axis) {
    array->shape[axis] = PyArray_DIM(ndarray, axis);
    array->strides[axis] = PyArray_STRIDE(ndarray, axis);
  }
  array->object = Py_NewRef(object);
  return array;
}

PyObject *sot_array_box(Array *array) {
  if (!array->object) {
    PyArrayObject *ndarray = describe(array);
    if (!ndarray || !attach_memory(array, ndarray)) {
      Py_XDECREF(ndarray);
      return nullptr;
    }
    array->object = reinterpret_cast<PyObject *>(ndarray);
  }
  return Py_NewRef(array->object);
}

void sot_array_release(Array *array) {
  if (!array || --array->refcount > 0)
    return;
  IdleList &idle = stock<Idle>().by_lines[array->lines];
  array->lines == 0 || idle.count == kMostIdleOfASize ? destroy(array) : idle.push(array);
}

SOT_EXPORT(sot_array_new);
SOT_EXPORT(sot_array_view);
SOT_EXPORT(sot_array_wrap);
SOT_EXPORT(sot_array_box);
SOT_EXPORT(sot_array_release);
