// One run of a kernel whose results have their memory already.
#pragma once

#include "space.h"
#include "witnesses.h"

enum Status : int64_t { kFailed = -1, kDone = 0, kRefused = 1 };

// The number of elements, or -1 if it is beyond any memory.
inline int64_t element_count(int ndim, const int64_t *shape) {
  int64_t size = 1;
  for (int axis = 0; axis < ndim; ++axis)
    if (__builtin_mul_overflow(size, shape[axis], &size) || size > int64_t{1} << 56)
      return -1;
  return size;
}

// Writes the axes in the order in which they are best walked. False if that is C order.
bool choose_walk(const Plan &plan, const int64_t *shape, const Operand *operands, int *order);

// It rearranges the operands. The caller holds the GIL, and has the witnesses warn afterwards.
Status run_kernel(const Plan &plan, const int64_t *shape, Operand *operands, const int64_t *scalars,
                  char *totals, Witnesses &witnesses);
