// The guard tree, as Python and the C interface see it.
#pragma once

#include "part.h"

namespace sot {

// `SotGuardsApi::lookup`.
int lookup_slots(PyObject *tree, PyObject *const *slots, Py_ssize_t n_slots, PyObject **outputs,
                 Py_ssize_t *n_outputs);

void bind_tree(nb::module_ &module);

} // namespace sot
