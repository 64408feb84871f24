// The operations that give a view or a copy, as an array's strides decide.
#include <algorithm>

#include "routines.h"
#include "routines_support.h"

namespace {

bool is_in_c_order(const Array &x, int64_t itemsize) {
  int64_t strides[kMaxRank];
  if (c_strides(itemsize, x.ndim, x.shape, strides) == 0)
    return true;
  for (int axis = 0; axis < x.ndim; ++axis)
    if (x.shape[axis] != 1 && x.strides[axis] != strides[axis])
      return false;
  return true;
}

Array *copy_as(const Array &x, int64_t itemsize, int64_t ndim, const int64_t *shape) {
  Array *copy = sot_array_new(x.typenum, ndim, shape, false);
  if (!copy)
    return nullptr;
  int64_t strides[kMaxRank];
  c_strides(itemsize, x.ndim, x.shape, strides);
  const PairWalk walk(x.ndim, x.shape, strides, x.strides);
  WithoutGil released(walk.count > kLongWork);
  with_size(itemsize, [&](auto size) { walk.copy<decltype(size)::value>(copy->data, x.data); });
  return copy;
}

// From the last axis on, each new axis is cut from a run of x's elements that are evenly spaced.
// A run grows by x's next axis only where that keeps the spacing. `x` is not empty.
bool find_strides(const Array &x, int64_t itemsize, int64_t ndim, const int64_t *shape,
                  int64_t *strides) {
  int next = x.ndim - 1;
  int64_t run = 1, spacing = itemsize;
  for (int64_t axis = ndim - 1; axis >= 0; --axis) {
    for (; run % shape[axis] != 0; run *= x.shape[next--]) {
      if (run == 1)
        spacing = x.strides[next];
      else if (x.shape[next] != 1 && x.strides[next] != spacing * run)
        return false;
    }
    strides[axis] = spacing;
    spacing *= shape[axis];
    run /= shape[axis];
  }
  return true;
}

} // namespace

Array *sot_regroup(Array *x, int64_t itemsize, int64_t ndim, const int64_t *shape) {
  int64_t layout[2 * kMaxRank];
  std::copy(shape, shape + ndim, layout);
  if (is_in_c_order(*x, itemsize))
    c_strides(itemsize, ndim, shape, layout + ndim);
  else if (!find_strides(*x, itemsize, ndim, shape, layout + ndim))
    return copy_as(*x, itemsize, ndim, shape);
  return sot_array_view(x, x->data, ndim, layout);
}

Array *sot_contiguous(Array *x, int64_t itemsize) {
  if (!is_in_c_order(*x, itemsize))
    return copy_as(*x, itemsize, x->ndim, x->shape);
  ++x->refcount;
  return x;
}
