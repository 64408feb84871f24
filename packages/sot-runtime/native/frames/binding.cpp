#include "binding.h"

#include <algorithm>

#include "interpreter.h"

namespace sot {
namespace {

// The slot that a keyword names, or -1.
int slot_of(PyCodeObject *code, PyObject *keyword) {
  int first = code->co_posonlyargcount, end = code->co_argcount + code->co_kwonlyargcount;
  for (int slot = first; slot < end; ++slot) {
    if (interpreter::slot_name(code, slot) == keyword) // names are nearly always interned
      return slot;
  }
  for (int slot = first; slot < end; ++slot) {
    if (PyUnicode_Compare(interpreter::slot_name(code, slot), keyword) == 0)
      return slot;
  }
  return -1;
}

PyObject *default_of(PyObject *function, PyCodeObject *code, int slot) {
  if (slot >= code->co_argcount) {
    PyObject *table = PyFunction_GET_KW_DEFAULTS(function);
    return table ? PyDict_GetItemWithError(table, interpreter::slot_name(code, slot)) : nullptr;
  }
  PyObject *defaults = PyFunction_GET_DEFAULTS(function);
  Py_ssize_t index = slot - code->co_argcount + (defaults ? PyTuple_GET_SIZE(defaults) : 0);
  return index >= 0 ? PyTuple_GET_ITEM(defaults, index) : nullptr;
}

} // namespace

bool bind(PyObject *function, PyObject *const *args, Py_ssize_t n_positional, PyObject *kwnames,
          PyObject **slots) {
  Ref held = Ref::borrow(PyFunction_GET_CODE(function));
  PyCodeObject *code = as_code(held.get());
  int n_named = code->co_argcount + code->co_kwonlyargcount;
  Py_ssize_t n_bound = std::min<Py_ssize_t>(n_positional, code->co_argcount);
  for (Py_ssize_t i = 0; i < n_bound; ++i)
    slots[i] = Py_NewRef(args[i]);

  PyObject **star = slots + n_named, *extra_keywords = nullptr;
  if (code->co_flags & CO_VARARGS) {
    if (!(*star = PyTuple_New(n_positional - n_bound)))
      return false;
    for (Py_ssize_t i = n_bound; i < n_positional; ++i)
      PyTuple_SET_ITEM(*star, i - n_bound, Py_NewRef(args[i]));
    ++star;
  } else if (n_bound < n_positional) {
    return false;
  }
  if (code->co_flags & CO_VARKEYWORDS && !(extra_keywords = *star = PyDict_New()))
    return false;

  for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); ++i) {
    PyObject *keyword = PyTuple_GET_ITEM(kwnames, i), *value = args[n_positional + i];
    if (!PyUnicode_CheckExact(keyword))
      return false;
    int slot = slot_of(code, keyword);
    if (slot >= 0 && !slots[slot])
      slots[slot] = Py_NewRef(value);
    else if (slot >= 0 || !extra_keywords || PyDict_SetItem(extra_keywords, keyword, value) < 0)
      return false;
  }
  for (int slot = n_bound; slot < n_named; ++slot) {
    if (!slots[slot] && !(slots[slot] = Py_XNewRef(default_of(function, code, slot))))
      return false;
  }
  return true;
}

} // namespace sot
