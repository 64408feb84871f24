// The numbers that containers hold, as generated code passes them and as objects.
#pragma once

#include <Python.h>

#include <cstdint>
#include <cstring>

namespace sot {

inline PyTypeObject *numpy_int, *numpy_float; // int64 and float64

// A number of class `type` in its machine form. Without a type, `bits` points to an object.
struct Item {
  PyTypeObject *type;
  int64_t bits;
};

// Python's floats and NumPy's scalars keep their value right after the header.
template <typename Number> Number &payload(PyObject *number) {
  return *reinterpret_cast<Number *>(number + 1);
}

#if PY_MINOR_VERSION == 11
inline digit &low_digit(PyObject *number) {
  return reinterpret_cast<PyLongObject *>(number)->ob_digit[0];
}

inline bool read_compact(PyObject *number, int64_t &value) {
  if (Py_SIZE(number) < -1 || Py_SIZE(number) > 1)
    return false;
  value = Py_SIZE(number) * int64_t{low_digit(number)};
  return true;
}
#else
inline digit &low_digit(PyObject *number) {
  return reinterpret_cast<PyLongObject *>(number)->long_value.ob_digit[0];
}

inline bool read_compact(PyObject *number, int64_t &value) {
  auto *whole = reinterpret_cast<PyLongObject *>(number);
  if (!PyUnstable_Long_IsCompact(whole))
    return false;
  value = PyUnstable_Long_CompactValue(whole);
  return true;
}
#endif

// False unless `object` is an int or an int64, of exactly that class, that fits.
inline bool read_integer(PyObject *object, int64_t &value) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    if (!read_compact(object, value))
      value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
  }
  if (!Py_IS_TYPE(object, numpy_int))
    return false;
  value = payload<int64_t>(object);
  return true;
}

// A new reference, or null.
inline PyObject *to_object(Item item) {
  if (item.type == &PyLong_Type)
    return PyLong_FromLongLong(item.bits);
  if (!item.type)
    return Py_NewRef(reinterpret_cast<PyObject *>(item.bits));
  if (item.type == &PyBool_Type)
    return Py_NewRef(item.bits ? Py_True : Py_False);
  PyObject *number =
      item.type == &PyFloat_Type ? PyFloat_FromDouble(0) : item.type->tp_alloc(item.type, 0);
  if (number)
    std::memcpy(number + 1, &item.bits, sizeof item.bits);
  return number;
}

// Gives a number that only its container holds another value, which nothing can tell from
// replacing it. False if that cannot be done.
inline bool overwrite(PyObject *old, Item item) {
  constexpr int64_t greatest_shared = PY_MINOR_VERSION < 15 ? 256 : 1024;
  if (Py_TYPE(old) != item.type || Py_REFCNT(old) != 1)
    return false;
  if (item.type != &PyLong_Type) {
    std::memcpy(old + 1, &item.bits, sizeof item.bits);
    return true;
  }
  int64_t value;
  if (item.bits <= greatest_shared || item.bits > PyLong_MASK || !read_compact(old, value) ||
      value <= 0)
    return false;
  low_digit(old) = static_cast<digit>(item.bits);
  return true;
}

// Puts `item` where a container holds an object. Gives 0, or -1 with an exception set.
inline int64_t replace(PyObject *&place, Item item) {
  PyObject *old = place;
  if (overwrite(old, item))
    return 0;
  PyObject *object = to_object(item);
  if (!object)
    return -1;
  place = object;
  Py_DECREF(old);
  return 0;
}

} // namespace sot
