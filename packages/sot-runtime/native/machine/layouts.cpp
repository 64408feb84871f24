// Views and new arrays whose layout follows from the strides of others.
#include <algorithm>
#include <numeric>
#include <optional>

#include "exports.h"
#include "routines.h"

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

// Whether axis `a` should lie outside `b`. Only the models that are long in both have a say.
std::optional<bool> lies_outside(int a, int b, int64_t ndim, const int64_t *models, int64_t count) {
  std::optional<bool> verdict;
  for (int64_t i = 0; i < count; ++i) {
    const Strided model(models + i * (1 + 2 * ndim), ndim);
    if (model.shape[a] != 1 && model.shape[b] != 1)
      verdict = verdict.value_or(true) && std::abs(model.strides[a]) > std::abs(model.strides[b]);
  }
  return verdict;
}

} // namespace

// A view of `x` in a new shape if its strides allow one, and otherwise a copy. Null without memory.
extern "C" Array *sot_regroup(Array *x, int64_t itemsize, int64_t ndim, const int64_t *shape) {
  int64_t layout[2 * kMaxRank];
  std::copy(shape, shape + ndim, layout);
  if (is_in_c_order(*x, itemsize))
    c_strides(itemsize, ndim, shape, layout + ndim);
  else if (!find_strides(*x, itemsize, ndim, shape, layout + ndim))
    return copy_as(*x, itemsize, ndim, shape);
  return sot_array_view(x, x->data, ndim, layout);
}

// `x` itself if it is in C order, and otherwise a copy. Null without memory.
extern "C" Array *sot_contiguous(Array *x, int64_t itemsize) {
  if (!is_in_c_order(*x, itemsize))
    return copy_as(*x, itemsize, x->ndim, x->shape);
  ++x->refcount;
  return x;
}

SOT_EXPORT(sot_regroup);
SOT_EXPORT(sot_contiguous);

// Its axes lie as `np.concatenate` of the models would lay them, or with no model in Fortran order.
// Null if a size is negative or memory runs out.
extern "C" Array *sot_array_arranged(int64_t typenum, int64_t ndim, const int64_t *shape,
                                     const int64_t *models, int64_t count) {
  int order[kMaxRank];
  std::iota(order, order + ndim, 0);
  if (count == 0)
    std::reverse(order, order + ndim);
  for (int next = 1; next < ndim; ++next) {
    int place = next;
    for (int before = next - 1; before >= 0; --before) {
      const std::optional<bool> moves =
          lies_outside(order[next], order[before], ndim, models, count);
      if (moves == false)
        break;
      place = moves ? before : place;
    }
    std::rotate(order + place, order + next, order + next + 1);
  }
  return new_array_in_order(typenum, ndim, shape, order);
}
SOT_EXPORT(sot_array_arranged);

// A view of the number of this type that lies `offset` bytes into each item.
extern "C" Array *sot_array_field(Array *x, int64_t typenum, int64_t offset) {
  int64_t layout[2 * kMaxRank];
  std::copy_n(x->strides, x->ndim, std::copy_n(x->shape, x->ndim, layout));
  Array *view = sot_array_view(x, x->data + offset, x->ndim, layout);
  view->typenum = static_cast<int32_t>(typenum);
  return view;
}
SOT_EXPORT(sot_array_field);
