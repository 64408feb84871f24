// Operations that walk one axis of a C array in order. `split` holds the product of the sizes
// before that axis, its own size, and the product of those after it.
#pragma once

#include <cstdint>

#include "numpy_api.h"

enum class Scan : int64_t { kByLoop = 0, kSum = 1, kProduct = 2 };

extern "C" {
// Writes the position of the first largest or smallest item, or of the first NaN. The axis is not
// empty.
void sot_arg_reduce(int64_t typenum, int64_t largest, const int64_t *split, char *items,
                    int64_t *positions);
// Writes the running results of `loop`. Returns 0 if one of the `watched` flags was raised.
int64_t sot_accumulate(int64_t typenum, Scan scan, PyUFuncGenericFunction loop, void *loop_data,
                       const int64_t *split, char *items, char *results, int64_t watched);
}
