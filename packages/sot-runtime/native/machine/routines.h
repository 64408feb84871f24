// What the routines that generated code calls by name share: operands, strided walks, and dispatch
// on the type of an element.
//
// An operand is given as words: its data, then its shape, then its strides. A routine that returns
// an integer gives 1 when it is done. It gives 0 to refuse, and has then changed nothing visible.
#pragma once

#include <atomic>
#include <cstring>
#include <type_traits>

#include "array.h"
#include "float_flags.h"
#include "gil.h"
#include "threads.h"

struct Strided {
  Strided(const int64_t *words, int64_t ndim)
      : data(reinterpret_cast<char *>(words[0])), shape(words + 1), strides(words + 1 + ndim) {}

  char *data;
  const int64_t *shape, *strides;
};

template <class T> struct Vector {
  explicit Vector(const int64_t *words)
      : data(reinterpret_cast<const char *>(words[0])), size(words[1]), stride(words[2]) {}
  T operator[](int64_t i) const { return *reinterpret_cast<const T *>(data + i * stride); }

  const char *data;
  int64_t size, stride;
};

constexpr int64_t kLongWork = 1 << 15; // in elements

// BLAS may start threads of its own for a product of so many multiplications.
inline bool must_leave_to_blas(double multiplications) {
  return multiplications > 8192 && is_confined();
}

// Shares `count` things of about `each_ns` among threads, without the GIL if that takes long.
// Whether `body(first, end)` held for every range.
template <class Body> bool all_ranges(int64_t count, double each_ns, Body body) {
  if (count * each_ns < kLeastSharedNs)
    return count == 0 || body(0, count);
  const Division division(count * each_ns);
  std::atomic<bool> held{true};
  WithoutGil released(division.is_long);
  in_ranges(division, count, [&](int64_t first, int64_t end) {
    if (!body(first, end))
      held = false;
  });
  return held;
}

// As `in_ranges`. Gives the `watched` float flags that were raised on any thread.
template <class Body>
unsigned flags_in_ranges(const Division &division, int64_t count, unsigned watched, Body body) {
  std::atomic<unsigned> raised{0};
  in_ranges(division, count, [&](int64_t first, int64_t end) {
    take_flags(watched);
    body(first, end);
    if (const unsigned flags = take_flags(watched))
      raised |= flags;
  });
  return raised;
}

// Writes the strides of C order, and returns the size in bytes.
inline int64_t c_strides(int64_t itemsize, int64_t ndim, const int64_t *shape, int64_t *strides) {
  for (int64_t axis = ndim - 1; axis >= 0; --axis) {
    strides[axis] = itemsize;
    itemsize *= shape[axis];
  }
  return itemsize;
}

// A walk in C order over two operands of one shape, in runs that are as long as can be.
class PairWalk {
public:
  PairWalk(int64_t ndim, const int64_t *shape, const int64_t *target, const int64_t *source) {
    for (int64_t axis = 0; axis < ndim; ++axis) {
      count *= shape[axis];
      if (shape[axis] == 1)
        continue;
      const Axis next{shape[axis], target[axis], source[axis]};
      Axis *last = rank_ ? &axes_[rank_ - 1] : nullptr;
      if (last && last->target == next.target * next.size &&
          last->source == next.source * next.size)
        *last = {last->size * next.size, next.target, next.source};
      else
        axes_[rank_++] = next;
    }
    if (rank_ == 0)
      axes_[rank_++] = {1, 0, 0};
  }

  // Calls `run(target, target_stride, source, source_stride, length)`.
  template <class Run> void each_run(char *target, const char *source, Run run) const {
    if (rank_ == 1)
      run(target, axes_[0].target, source, axes_[0].source, axes_[0].size);
    else
      descend(0, target, source, run);
  }

  template <size_t Size> void copy(char *target, const char *source) const {
    each_run(target, source, [](char *to, int64_t step, const char *from, int64_t hop, int64_t n) {
      if (step == Size && hop == Size && n > 4)
        std::memcpy(to, from, n * Size);
      else
        for (int64_t i = 0; i < n; ++i)
          std::memcpy(to + i * step, from + i * hop, Size);
    });
  }

  bool is_one_run(int64_t itemsize) const {
    return count == 1 || (rank_ == 1 && axes_[0].target == itemsize && axes_[0].source == itemsize);
  }

  int64_t count = 1;

private:
  struct Axis {
    int64_t size, target, source;
  };

  template <class Run> void descend(int depth, char *target, const char *source, Run &run) const {
    const Axis axis = axes_[depth];
    if (depth == rank_ - 1)
      return run(target, axis.target, source, axis.source, axis.size);
    for (int64_t i = 0; i < axis.size; ++i)
      descend(depth + 1, target + i * axis.target, source + i * axis.source, run);
  }

  Axis axes_[kMaxRank];
  int rank_ = 0;
};

// Calls `body` with a constant that holds the item size.
template <class Body> auto with_size(int64_t itemsize, Body body) {
  switch (itemsize) {
  case 1:
    return body(std::integral_constant<size_t, 1>{});
  case 2:
    return body(std::integral_constant<size_t, 2>{});
  case 4:
    return body(std::integral_constant<size_t, 4>{});
  case 8:
    return body(std::integral_constant<size_t, 8>{});
  default:
    return body(std::integral_constant<size_t, 16>{});
  }
}

inline char kind_of(int64_t typenum) {
  return PyTypeNum_ISFLOAT(typenum) ? 'f' : PyTypeNum_ISSIGNED(typenum) ? 'i' : 'u';
}

// Calls `body` with a zero of the integer, float32 or float64 type. `kind` is the dtype's letter.
template <class Body> auto with_type(int64_t kind, int64_t itemsize, Body body) {
  const bool is_signed = kind == 'i';
  if (kind == 'f')
    return itemsize == 4 ? body(float{}) : body(double{});
  switch (itemsize) {
  case 1:
    return is_signed ? body(int8_t{}) : body(uint8_t{});
  case 2:
    return is_signed ? body(int16_t{}) : body(uint16_t{});
  case 4:
    return is_signed ? body(int32_t{}) : body(uint32_t{});
  default:
    return is_signed ? body(int64_t{}) : body(uint64_t{});
  }
}
