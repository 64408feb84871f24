// A Cache pairs the chains of a guard tree with the programs that they guard.
#pragma once

#include "support.h"

namespace sot {

bool add_cache_type(PyObject *module);
bool is_cache(PyObject *object);

// Looks the slots up and runs the program found. Gives its result, RUN_PLAIN or MISS as a new
// reference, or null with an exception set. The slots are borrowed.
PyObject *run_cached(PyObject *cache, PyObject *const *slots, Py_ssize_t n_slots);

} // namespace sot
