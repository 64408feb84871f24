// A kernel's iteration space, and how its operands lie over it.
#pragma once

#include <cstdint>

#include "array.h"

// How a tile function steps along an operand's rows. Values from 1 to kWidestStep count items.
enum Access : uint8_t {
  kRepeated = 0,
  kContiguous = 1,
  kWidestStep = 4,
  kReversed = 5,
  kRolled = 6,
  kStepMask = 7,
  kInPlace = 8,   // a store over a load, or that load if its old items must be saved
  kFetched = 16,  // asked for ahead of time, since it is probably in no near cache
  kStreamed = 32, // written past the caches, which saves reading each line first
};

struct Operand {
  char *data;
  int itemsize;
  bool rolled;
  bool in_place; // a load and a store of the very same items
  bool cached;   // just made or about to be read, however large the launch

  // Set by Space.
  bool flat;      // contiguous over the whole space
  bool unit;      // contiguous along each row
  int64_t period; // after so many elements the same ones come again

  // Set by Tiling.
  bool direct; // used where it lies, and not through a scratch tile
  uint8_t access;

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
  int64_t plane_size() const { return ndim > 1 ? shape[ndim - 2] * row_length() : size; }
  void locate(int64_t position, int64_t *index) const;

  // Moves along an axis by `count`, at most to its end, which carries into the axes before it.
  void advance(int64_t *index, int axis, int64_t count) const {
    for (; axis >= 0 && (index[axis] += count) == shape[axis]; --axis, count = 1)
      index[axis] = 0;
  }

  // Where an index along an axis falls in the operand's array.
  int64_t unrolled(const Operand &operand, int axis, int64_t index) const {
    if (!operand.rolled)
      return index;
    index += operand.starts[axis];
    return index < shape[axis] ? index : index - shape[axis];
  }

  // The offset in bytes that the first `axes` of an index give.
  int64_t offset(const Operand &operand, const int64_t *index, int axes) const {
    int64_t bytes = 0;
    for (int axis = 0; axis < axes; ++axis)
      bytes += unrolled(operand, axis, index[axis]) * operand.strides[axis];
    return bytes;
  }

  // Makes `operand` a contiguous array at `data`, in the order of the elements' numbers.
  void lay_flat(Operand &operand, char *data) const;

  int ndim = 0; // at least 1
  int64_t size = 1;
  int64_t shape[kMaxRank];

private:
  void classify(Operand &operand) const;
};
