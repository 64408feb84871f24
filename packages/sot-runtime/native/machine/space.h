// A kernel's iteration space, and how its operands lie over it.
#pragma once

#include <cstdint>

#include "array.h"

struct Operand {
  char *data;
  int itemsize;
  bool rolled;
  bool staged; // a store that must wait in a scratch tile until the tile's loads are done

  // Set by Space.
  bool flat;     // contiguous over the whole space
  bool unit;     // contiguous along each row
  bool periodic; // the same in every row

  int64_t strides[kMaxRank];
  int64_t starts[kMaxRank]; // if rolled: where in the array each axis begins
};

// Writes the axes, outermost first, in the order that NumPy's iterator picks for arrays with these
// strides. Returns false if that is C order.
bool choose_axis_order(int ndim, const int64_t *shape, const int64_t *const *strides, int count,
                       int *order);

// Elements are numbered along rows, which run along the last axis. The space is never empty.
struct Space {
  // Orders the axes, drops those of size 1 and merges neighbours, here and in the operands.
  Space(int rank, const int64_t *sizes, const int *order, Operand *operands, int count);

  int64_t row_length() const { return shape[ndim - 1]; }
  void locate(int64_t position, int64_t *index) const;

  // Moves to the next row, leaving the column alone.
  void next_row(int64_t *index) const {
    for (int axis = ndim - 2; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }

  // Where an index along an axis falls in the operand's array.
  int64_t unrolled(const Operand &operand, int axis, int64_t index) const {
    if (!operand.rolled)
      return index;
    index += operand.starts[axis];
    return index < shape[axis] ? index : index - shape[axis];
  }

  char *row_start(const Operand &operand, const int64_t *index) const {
    char *row = operand.data;
    for (int axis = 0; axis < ndim - 1; ++axis)
      row += unrolled(operand, axis, index[axis]) * operand.strides[axis];
    return row;
  }

  // Copy `count` elements, from `index` on, between an operand and contiguous memory.
  void gather(const Operand &operand, const int64_t *index, int64_t count, char *tile) const;
  void scatter(const Operand &operand, const int64_t *index, int64_t count, char *tile) const;

  // Makes `operand` a contiguous array at `data`, in the order of the elements' numbers.
  void lay_flat(Operand &operand, char *data) const;

  int ndim = 0; // at least 1
  int64_t size = 1;
  int64_t shape[kMaxRank];

private:
  void classify(Operand &operand) const;
};

// Repeats the item at `item` over `count` items at `target`.
void fill_items(char *target, const void *item, int itemsize, int64_t count);
