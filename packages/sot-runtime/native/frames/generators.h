#pragma once

#include "support.h"

namespace sot {

// Adds the functions that turn a generator that compiled code had inlined into a real one.
bool add_generator_functions(PyObject *module);

} // namespace sot
