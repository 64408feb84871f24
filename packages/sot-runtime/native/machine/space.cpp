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

struct TwoWords {
  uint64_t words[2];
};

// Calls `action` with plain bits as wide as an item.
template <class Action> void with_item_type(int itemsize, Action action) {
  switch (itemsize) {
  case 1:
    return action(uint8_t{});
  case 2:
    return action(uint16_t{});
  case 4:
    return action(uint32_t{});
  case 16:
    return action(TwoWords{});
  default:
    return action(uint64_t{});
  }
}

template <class Item, bool kGather>
inline void copy_run(char *array, int64_t stride, int64_t count, Item *tile) {
  if (stride == sizeof(Item) && count > 4) {
    kGather ? std::memcpy(tile, array, count * sizeof(Item))
            : std::memcpy(array, tile, count * sizeof(Item));
  } else if (kGather && stride == 0 && count > 4) {
    Item item; // a complex array is aligned only as its parts are
    std::memcpy(&item, array, sizeof item);
    std::fill_n(tile, count, item);
  } else {
    for (Item *end = tile + count; tile != end; ++tile, array += stride)
      kGather ? std::memcpy(tile, array, sizeof(Item)) : std::memcpy(array, tile, sizeof(Item));
  }
}

template <class Item, bool kGather>
void transfer(const Space &space, const Operand &operand, const int64_t *from, int64_t count,
              Item *tile) {
  const int last = space.ndim - 1;
  const int64_t length = space.row_length(), stride = operand.strides[last];
  int64_t index[kMaxRank];
  std::memcpy(index, from, sizeof index);
  char *row = space.row_start(operand, index);
  for (int64_t column = index[last];; column = 0) {
    const int64_t run = std::min(count, length - column);
    const int64_t start = space.unrolled(operand, last, column);
    const int64_t before_wrap = std::min(run, length - start);
    copy_run<Item, kGather>(row + start * stride, stride, before_wrap, tile);
    if (before_wrap < run)
      copy_run<Item, kGather>(row, stride, run - before_wrap, tile + before_wrap);
    if ((count -= run) == 0)
      return;
    tile += run;
    if (!operand.rolled && index[last - 1] + 1 < space.shape[last - 1]) {
      ++index[last - 1];
      row += operand.strides[last - 1];
    } else {
      space.next_row(index);
      row = space.row_start(operand, index);
    }
  }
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
  operand.periodic = true;
  for (int axis = 0; axis < last; ++axis) {
    operand.flat &= operand.strides[axis] == operand.strides[axis + 1] * shape[axis + 1];
    operand.periodic &= operand.strides[axis] == 0;
  }
}

void Space::lay_flat(Operand &operand, char *data) const {
  operand.data = data;
  operand.staged = false;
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

void Space::gather(const Operand &operand, const int64_t *index, int64_t count, char *tile) const {
  with_item_type(operand.itemsize, [&](auto item) {
    using Item = decltype(item);
    transfer<Item, true>(*this, operand, index, count, reinterpret_cast<Item *>(tile));
  });
}

void Space::scatter(const Operand &operand, const int64_t *index, int64_t count, char *tile) const {
  with_item_type(operand.itemsize, [&](auto item) {
    using Item = decltype(item);
    transfer<Item, false>(*this, operand, index, count, reinterpret_cast<Item *>(tile));
  });
}

void fill_items(char *target, const void *source, int itemsize, int64_t count) {
  with_item_type(itemsize, [&](auto item) {
    std::memcpy(&item, source, sizeof item);
    std::fill_n(reinterpret_cast<decltype(item) *>(target), count, item);
  });
}
