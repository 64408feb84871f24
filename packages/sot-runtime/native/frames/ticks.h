// A signal for every so much processor time that a thread uses outside compiled functions.
#pragma once

#include <Python.h>

namespace sot {

bool add_tick_functions(PyObject *module);

} // namespace sot
