#pragma once

#include "support.h"

namespace sot {

// A vectorcall that moves to a fresh C stack when this one is nearly full. Plain Python recurses
// without using the C stack, but recursion through a JitFunction takes some at every level.
PyObject *deep_vectorcall(PyObject *callee, PyObject *const *args, size_t nargsf,
                          PyObject *kwnames);

} // namespace sot
