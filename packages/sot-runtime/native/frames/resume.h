#pragma once

#include "support.h"

namespace sot {

// Adds `resume` and `call_under`, which rebuild a program's own frames from their descriptions.
bool add_resume_functions(PyObject *module);

} // namespace sot
