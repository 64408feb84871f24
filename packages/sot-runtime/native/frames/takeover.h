// Taking a frame from CPython in the middle of a loop, and handing it back further on.
#pragma once

#include <Python.h>

namespace sot {

bool add_takeover_functions(PyObject *module);

} // namespace sot
