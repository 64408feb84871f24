// JitFunction is what `jit` returns. A warm call goes from it to native code with no Python.
#pragma once

#include "support.h"

namespace sot {
// How many calls of compiled functions this thread is inside.
int &jit_depth();

bool add_jit_function_type(PyObject *module);
} // namespace sot
