// What gathers, scatters and masks share: positions along axes, and the copying of one row.
#pragma once

#include <algorithm>

#include "routines.h"

// Whether a position is within `size`. A negative one is changed to count from the end.
inline bool is_within(int64_t &position, int64_t size) {
  if (__builtin_expect(static_cast<uint64_t>(position) < static_cast<uint64_t>(size), 1))
    return true;
  return position < 0 && (position += size) >= 0;
}

// The positions along one axis. Even those that were checked before are checked on each use, as
// another thread may be writing them.
struct AxisPicks {
  int64_t operator[](int64_t i) const {
    return *reinterpret_cast<const int64_t *>(positions + i * step);
  }

  const char *positions;
  int64_t step, size, stride;
};

// `indices` holds the address and step of the positions for each of x's first `rank` axes.
struct Picks {
  Picks(const Strided &x, int64_t rank, const int64_t *indices) : rank(static_cast<int>(rank)) {
    for (int axis = 0; axis < rank; ++axis)
      axes[axis] = {reinterpret_cast<const char *>(indices[2 * axis]), indices[2 * axis + 1],
                    x.shape[axis], x.strides[axis]};
  }

  // Writes where in x the picks `item(0)` to `item(count - 1)` are, unless one is out of range.
  template <class Item> bool find_offsets(int64_t count, Item item, int64_t *offsets) const {
    for (int axis = 0; axis < rank; ++axis) {
      const AxisPicks along = axes[axis];
      for (int64_t i = 0; i < count; ++i) {
        int64_t position = along[item(i)];
        if (!is_within(position, along.size))
          return false;
        offsets[i] = (axis ? offsets[i] : 0) + position * along.stride;
      }
    }
    return true;
  }

  AxisPicks axes[kMaxRank];
  int rank;
};

// About what it takes to reach a random element of so many bytes, with several in flight.
inline double reach_ns(double bytes) { return bytes < 512e3 ? 0.4 : bytes < 16e6 ? 1.0 : 4.0; }

template <size_t Size> struct CopyItem {
  void operator()(char *to, const char *from) const { std::memcpy(to, from, Size); }
};

// Copies more than `Size` bytes and at most twice as many, as two moves that overlap.
template <size_t Size> struct CopyEnds {
  void operator()(char *to, const char *from) const {
    std::memcpy(to, from, Size);
    std::memcpy(to + bytes - Size, from + bytes - Size, Size);
  }
  size_t bytes;
};

// What a position picks: an element, or the rest of the axes, here in two layouts.
class Row {
public:
  Row(int64_t itemsize, int64_t ndim, const int64_t *shape, const int64_t *target,
      const int64_t *source)
      : walk(ndim, shape, target, source), itemsize(itemsize), bytes(walk.count * itemsize),
        is_dense(walk.is_one_run(itemsize)) {}

  double copy_ns() const { return is_dense ? bytes / 24.0 : 2 + walk.count * 0.5; }

  // Calls `body` with the quickest `copy(to, from)`.
  template <class Body> auto with_copy(Body body) const {
    const size_t size = bytes;
    if (!is_dense || size == 0)
      return body([this](char *to, const char *from) {
        with_size(itemsize, [&](auto item) { walk.copy<decltype(item)::value>(to, from); });
      });
    if (size <= 16 && (size & (size - 1)) == 0)
      return with_size(size, [&](auto item) { return body(CopyItem<decltype(item)::value>()); });
    if (size > 64)
      return body([size](char *to, const char *from) { std::memcpy(to, from, size); });
    return size > 32   ? body(CopyEnds<32>{size})
           : size > 16 ? body(CopyEnds<16>{size})
           : size > 8  ? body(CopyEnds<8>{size})
           : size > 4  ? body(CopyEnds<4>{size})
                       : body(CopyEnds<2>{size});
  }

  const PairWalk walk;
  const int64_t itemsize, bytes;
  const bool is_dense;
};

// A row of `x` after its first `skipped` axes, on its way to an array in C order.
inline Row row_out_of(const Strided &x, int64_t itemsize, int64_t ndim, int64_t skipped) {
  int64_t strides[kMaxRank];
  c_strides(itemsize, ndim - skipped, x.shape + skipped, strides);
  return Row(itemsize, ndim - skipped, x.shape + skipped, strides, x.strides + skipped);
}
