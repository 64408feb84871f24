#include "value_key.h"

#include "numpy_api.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace sot {
namespace {

constexpr Py_ssize_t kHashedItems = 16;
constexpr int kHashedDepth = 3;

uint64_t value_key_to_depth(PyObject *value, int depth) {
  PyTypeObject *type = Py_TYPE(value);
  if (type == &PyLong_Type || type == &PyUnicode_Type || type == &PyBytes_Type ||
      type == &PyBool_Type)
    return type->tp_hash(value);
  uint64_t key = reinterpret_cast<uintptr_t>(type);
  if (type == &PyTuple_Type || type == &PyList_Type) {
    Py_ssize_t size = Py_SIZE(value);
    key = mix(key, size);
    for (Py_ssize_t i = 0; depth > 0 && i < std::min(size, kHashedItems); ++i)
      key = mix(key, value_key_to_depth(PySequence_Fast_ITEMS(value)[i], depth - 1));
  } else if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) {
    uint64_t words[2] = {};
    std::memcpy(words, inline_number(value), inline_number_size(value));
    key = mix(mix(key, words[0]), words[1]);
  }
  return key;
}

bool sign_by_value(Signature &signature, PyObject *value, int depth) {
  signature.add_address(Py_TYPE(value));
  if (PyLong_CheckExact(value)) {
    int overflow;
    signature.add(PyLong_AsLongLongAndOverflow(value, &overflow));
    return !overflow;
  }
  if (PyFloat_CheckExact(value)) {
    signature.add_bytes({inline_number(value), sizeof(double)});
    return !std::isnan(PyFloat_AS_DOUBLE(value)); // a dict finds NaN by identity
  }
  if (PyUnicode_CheckExact(value)) {
    size_t width = PyUnicode_KIND(value), size = width * PyUnicode_GET_LENGTH(value);
    signature.add(width);
    signature.add_bytes({static_cast<char *>(PyUnicode_DATA(value)), size});
    return true;
  }
  if (PyBytes_CheckExact(value)) {
    signature.add_bytes({PyBytes_AS_STRING(value), size_t(PyBytes_GET_SIZE(value))});
    return true;
  }
  if (PyTuple_CheckExact(value) && depth > 0 && Py_SIZE(value) <= kHashedItems) {
    signature.add(Py_SIZE(value));
    for (Py_ssize_t i = 0; i < Py_SIZE(value); ++i)
      if (!sign_by_value(signature, PyTuple_GET_ITEM(value, i), depth - 1))
        return false;
    return true;
  }
  signature.add_address(value);
  return !PyTuple_CheckExact(value);
}

} // namespace

size_t inline_number_size(PyObject *value) {
  if (PyFloat_Check(value))
    return sizeof(double);
  if (PyComplex_Check(value))
    return 2 * sizeof(double);
  if (!PyArray_IsScalar(value, Generic))
    return 0;
  PyArray_Descr *dtype = PyArray_DescrFromScalar(value);
  if (!dtype) {
    PyErr_Clear();
    return 0;
  }
  int number = dtype->type_num;
  bool whole = PyTypeNum_ISNUMBER(number) && number != NPY_LONGDOUBLE && number != NPY_CLONGDOUBLE;
  size_t size = whole ? PyDataType_ELSIZE(dtype) : 0;
  Py_DECREF(dtype);
  return size;
}

uint64_t value_key(PyObject *value) { return value_key_to_depth(value, kHashedDepth); }

void sign_plain_value(Signature &signature, PyObject *value) {
  Signature by_value;
  bool plain = sign_by_value(by_value, value, kHashedDepth);
  signature.add_address(plain ? nullptr : value);
  signature.add_bytes(plain ? by_value.bytes() : "");
}

} // namespace sot
