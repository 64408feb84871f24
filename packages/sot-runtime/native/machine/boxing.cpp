#include "boxing.h"

#include <cstring>

#include "exports.h"
#include "sot_guards_api.h"

static_assert(NPY_BYTE_ORDER == NPY_LITTLE_ENDIAN, "a word's low bytes must come first");

namespace {

PyTypeObject *scalar_types[NPY_DOUBLE + 1];
const SotGuardsApi *guards;

// Every native scalar type keeps its value right after the object header.
constexpr size_t kValueOffset = offsetof(PyDoubleScalarObject, obval);
static_assert(offsetof(PyBoolScalarObject, obval) == kValueOffset);

char *value_of(PyObject *scalar) { return reinterpret_cast<char *>(scalar) + kValueOffset; }

bool has_layout(PyArrayObject *array, int64_t claim) {
  int layout = guards->array_layout(reinterpret_cast<PyObject *>(array));
  if (layout == SOT_LAYOUT_UNUSABLE)
    return false;
  switch (claim) {
  case SOT_LAYOUT_C:
    return layout == SOT_LAYOUT_C;
  case SOT_LAYOUT_F: // an array that is both is reported as C
    return PyArray_IS_F_CONTIGUOUS(array);
  case SOT_LAYOUT_ORDERED:
    return layout == SOT_LAYOUT_C || layout == SOT_LAYOUT_ORDERED;
  default:
    return claim == SOT_LAYOUT_ANY;
  }
}

} // namespace

PyObject *sot_scalar_box(int64_t typenum, int64_t bits) {
  if (typenum == NPY_BOOL)
    return Py_NewRef(PyArrayScalar_FromLong(static_cast<uint8_t>(bits) != 0));
  int size = native_itemsize(typenum);
  if (size == 0)
    return PyErr_Format(PyExc_ValueError, "type number %lld is not a native dtype",
                        static_cast<long long>(typenum));
  PyTypeObject *type = scalar_types[typenum];
  PyObject *scalar = type->tp_alloc(type, 0);
  if (scalar)
    std::memcpy(value_of(scalar), &bits, size);
  return scalar;
}

int64_t sot_scalar_unbox(PyObject *object, int64_t kind, int64_t *bits) {
  if (kind == kPythonBool && PyBool_Check(object)) {
    *bits = object == Py_True;
    return 1;
  }
  if (kind == kPythonInt && PyLong_CheckExact(object)) {
    int overflow;
    *bits = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
  }
  if (kind == kPythonFloat && PyFloat_CheckExact(object)) {
    double value = PyFloat_AS_DOUBLE(object);
    std::memcpy(bits, &value, sizeof value);
    return 1;
  }
  int size = native_itemsize(kind);
  if (size == 0 || !Py_IS_TYPE(object, scalar_types[kind]))
    return 0;
  *bits = 0;
  std::memcpy(bits, value_of(object), size);
  return 1;
}

Array *sot_array_unbox(PyObject *object, int64_t typenum, int64_t ndim, int64_t layout) {
  if (!PyArray_CheckExact(object) || stored_itemsize(typenum) == 0 || ndim > kMaxRank)
    return nullptr;
  auto *array = reinterpret_cast<PyArrayObject *>(object);
  if (PyArray_TYPE(array) != typenum || PyArray_NDIM(array) != ndim || !has_layout(array, layout))
    return nullptr;
  return sot_array_wrap(object);
}

PyObject *sot_pack(int64_t is_list, PyObject *const *items, int64_t n) {
  PyObject *container = is_list ? PyList_New(n) : PyTuple_New(n);
  for (int64_t i = 0; container && i < n; ++i)
    PySequence_Fast_ITEMS(container)[i] = Py_NewRef(items[i]);
  return container;
}

SOT_EXPORT(sot_scalar_box);
SOT_EXPORT(sot_scalar_unbox);
SOT_EXPORT(sot_array_unbox);
SOT_EXPORT(sot_pack);

SOT_BIND(m) {
  for (int typenum = 0; typenum <= NPY_DOUBLE; ++typenum) {
    scalar_types[typenum] = reinterpret_cast<PyTypeObject *>(PyArray_TypeObjectFromType(typenum));
    if (!scalar_types[typenum])
      throw nanobind::python_error();
  }
  if (!(guards = static_cast<const SotGuardsApi *>(PyCapsule_Import(SOT_GUARDS_CAPSULE, 0))))
    throw nanobind::python_error();
}
