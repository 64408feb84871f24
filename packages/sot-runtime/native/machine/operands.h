// Reads the words that generated code passes for one kernel, as `sot_launch` describes them.
#pragma once

#include "plan.h"
#include "space.h"

inline void set_operand(Operand &operand, int itemsize, char *data, int ndim, const int64_t *shape,
                        const int64_t *strides) {
  operand.data = data;
  operand.itemsize = itemsize;
  operand.rolled = operand.in_place = operand.cached = false;
  for (int axis = 0; axis < ndim; ++axis)
    operand.strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
}

// Sets the loads and the stores, and returns where the scalars are.
inline const int64_t *read_operands(const Plan &plan, const int64_t *arguments, Operand *operands) {
  const int ndim = plan.ndim;
  const int64_t *shape = arguments, *word = arguments + ndim;
  for (int slot = 0; slot < plan.n_loads + plan.n_stores; ++slot) {
    Operand &operand = operands[slot];
    char *data = reinterpret_cast<char *>(word[0]);
    set_operand(operand, plan.itemsizes[slot], data, ndim, shape, word + 1);
    word += 1 + ndim;
    if (slot >= plan.n_loads || !plan.rolled[slot])
      continue;
    for (int axis = 0; axis < ndim; ++axis, ++word) {
      const int64_t size = shape[axis];
      int64_t shift = size == 0 || operand.strides[axis] == 0 ? 0 : *word;
      if (shift != 0 && (shift >= size || shift <= -size))
        shift %= size;
      operand.starts[axis] = shift > 0 ? size - shift : -shift;
      operand.rolled |= shift != 0;
    }
  }
  return word;
}
