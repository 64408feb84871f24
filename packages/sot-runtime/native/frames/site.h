// A Site is a position in the user's code. Native code calls out under one, so that warnings and
// signal handlers see the user's line.
#pragma once

#include <Python.h>

#include <cstdint>

#include "support.h"

namespace sot {
bool add_site_type(PyObject *module);
}

extern "C" {

PyObject *sot_call_at(PyObject *site, PyObject *callee, PyObject *const *args, size_t n_positional,
                      PyObject *kwnames);

// The receiver comes first in `args`, and counts in `n_positional`.
PyObject *sot_call_method_at(PyObject *site, PyObject *name, PyObject *const *args,
                             size_t n_positional, PyObject *kwnames);

// A byte that is non-zero when the interpreter wants this thread to call `sot_poll`.
const uint8_t *sot_attention();

// Runs signal handlers and pending calls, and lets other threads take the GIL. Gives 0 if nothing
// ran, 1 if other code may have run, and -1 with an exception set.
int64_t sot_poll(PyObject *site);
}
