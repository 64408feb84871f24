#define SOT_GUARDS_DEFINE_NUMPY_API
#include "numpy_api.h"

bool sot::import_numpy() { return PyArray_ImportNumPyAPI() == 0; }
