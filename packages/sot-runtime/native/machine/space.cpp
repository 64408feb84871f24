#include "space.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace {

enum class Preference { kNone, kKeep, kSwap };

// Axes swap only if every array that steps along both of them wants it.
Preference preference(int outer, int inner, const int64_t *const *strides, int count) {
  Preference found = Preference::kNone;
  for (int i = 0; i < count; ++i) {
    if (strides[i][outer] == 0 || strides[i][inner] == 0)
      continue;
    if (std::abs(strides[i][outer]) >= std::abs(strides[i][inner]))
      return Preference::kKeep;
    found = Preference::kSwap;
  }
  return found;
}

bool can_merge(int outer, int inner, int64_t inner_size, const Operand *operands, int count) {
  return std::all_of(operands, operands + count, [=](const Operand &operand) {
    return operand.strides[outer] == operand.strides[inner] * inner_size &&
           !(operand.rolled && operand.starts[inner] != 0);
  });
}

void permute(int64_t *values, const int *order, int ndim) {
  int64_t original[kMaxRank];
  std::memcpy(original, values, sizeof original);
  for (int axis = 0; axis < ndim; ++axis)
    values[axis] = original[order[axis]];
}

} // namespace

bool choose_axis_order(int ndim, const int64_t *shape, const int64_t *const *strides, int count,
                       int *order) {
  // An insertion sort from the innermost axis out. It passes over axes on which no array has a
  // preference, so the relation need not be a total order.
  bool reordered = false;
  for (int axis = ndim - 1; axis >= 0; --axis) {
    int place = axis;
    for (int other = axis + 1; other < ndim && shape[axis] != 1; ++other) {
      if (shape[order[other]] == 1)
        continue;
      const Preference wanted = preference(axis, order[other], strides, count);
      if (wanted == Preference::kKeep)
        break;
      if (wanted == Preference::kSwap)
        place = other;
    }
    for (int moved = axis; moved < place; ++moved)
      order[moved] = order[moved + 1];
    order[place] = axis;
    reordered |= place != axis;
  }
  return reordered;
}

Space::Space(int rank, const int64_t *sizes, const int *order, Operand *operands, int count) {
  if (!std::is_sorted(order, order + rank)) {
    for (int i = 0; i < count; ++i) {
      permute(operands[i].strides, order, rank);
      if (operands[i].rolled)
        permute(operands[i].starts, order, rank);
    }
  }
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t length = sizes[order[axis]];
    if (length == 1)
      continue;
    size *= length;
    const bool merges = ndim > 0 && can_merge(ndim - 1, axis, length, operands, count);
    const int target = merges ? ndim - 1 : ndim++;
    shape[target] = merges ? shape[target] * length : length;
    for (int i = 0; i < count && target != axis; ++i) {
      Operand &operand = operands[i];
      operand.strides[target] = operand.strides[axis];
      if (operand.rolled)
        operand.starts[target] = merges ? operand.starts[target] * length : operand.starts[axis];
    }
  }
  if (ndim == 0) {
    shape[ndim++] = 1;
    for (int i = 0; i < count; ++i) {
      operands[i].strides[0] = operands[i].itemsize;
      operands[i].rolled = false;
    }
  }
  for (int i = 0; i < count; ++i)
    classify(operands[i]);
}

void Space::classify(Operand &operand) const {
  const int last = ndim - 1;
  operand.unit =
      operand.strides[last] == operand.itemsize && !(operand.rolled && operand.starts[last] != 0);
  operand.flat = operand.unit && !operand.rolled;
  for (int axis = 0; axis < last; ++axis)
    operand.flat &= operand.strides[axis] == operand.strides[axis + 1] * shape[axis + 1];
  operand.period = 1;
  for (int axis = 0; axis <= last; ++axis)
    if (operand.period > 1 || operand.strides[axis] != 0)
      operand.period *= shape[axis];
}

void Space::lay_flat(Operand &operand, char *data) const {
  operand.data = data;
  operand.in_place = false;
  operand.cached = true;
  int64_t stride = operand.itemsize;
  for (int axis = ndim - 1; axis >= 0; stride *= shape[axis--])
    operand.strides[axis] = stride;
  classify(operand);
}

void Space::locate(int64_t position, int64_t *index) const {
  for (int axis = ndim - 1; axis > 0; --axis) {
    const int64_t rows = position < shape[axis] ? 0 : position / shape[axis];
    index[axis] = position - rows * shape[axis];
    position = rows;
  }
  index[0] = position;
}
