#pragma once

#include "support.h"

namespace sot {

// Fills the function's parameter slots, which start null, with new references. False if the call
// does not fit, or with an exception set; the slots filled so far are the caller's even then.
bool bind(PyObject *function, PyObject *const *args, Py_ssize_t n_positional, PyObject *kwnames,
          PyObject **slots);

} // namespace sot
