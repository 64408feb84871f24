#include "overlap.h"

#include <cstdlib>
#include <initializer_list>
#include <numeric>

#include "array.h"
#include "exports.h"

namespace {

struct Interval {
  int64_t begin, end;
};

bool is_empty(const Region &region) {
  for (int axis = 0; axis < region.ndim; ++axis)
    if (region.shape[axis] == 0)
      return true;
  return false;
}

// The bytes that a region spans, without the axes that step by a multiple of a non-zero `period`.
inline Interval span(const Region &region, int64_t period) {
  Interval bytes = {region.address, region.address + region.itemsize};
  for (int axis = 0; axis < region.ndim; ++axis) {
    const int64_t stride = region.strides[axis];
    if (period == 0 || stride % period != 0)
      (stride < 0 ? bytes.begin : bytes.end) += stride * (region.shape[axis] - 1);
  }
  return bytes;
}

// Two columns of a matrix interleave, yet their addresses differ modulo the length of a row.
bool disjoint_modulo(const Region &a, const Region &b, int64_t period) {
  if (period < a.itemsize + b.itemsize)
    return false;
  const Interval first = span(a, period), second = span(b, period);
  int64_t distance = (second.begin - first.begin) % period;
  if (distance < 0)
    distance += period;
  return first.end - first.begin <= distance && distance + second.end - second.begin <= period;
}

} // namespace

bool surely_disjoint(const Region &a, const Region &b) {
  const Interval first = span(a, 0), second = span(b, 0);
  if (first.end <= second.begin || second.end <= first.begin || is_empty(a) || is_empty(b))
    return true;
  int64_t common = 0;
  for (const Region *region : {&a, &b}) {
    for (int axis = 0; axis < region->ndim; ++axis) {
      if (region->shape[axis] == 1)
        continue;
      const int64_t period = std::abs(region->strides[axis]);
      if (disjoint_modulo(a, b, period))
        return true;
      common = std::gcd(common, period);
    }
  }
  return disjoint_modulo(a, b, common);
}

bool may_overlap_itself(const Region &region) {
  // There is no overlap if each axis steps over all that the finer axes span.
  for (int axis = 0; axis < region.ndim; ++axis) {
    const int64_t step = std::abs(region.strides[axis]);
    int64_t finer = region.itemsize;
    for (int other = 0; other < region.ndim; ++other)
      if (other != axis && std::abs(region.strides[other]) <= step)
        finer += std::abs(region.strides[other]) * (region.shape[other] - 1);
    if (region.shape[axis] > 1 && step < finer)
      return true;
  }
  return false;
}

int64_t sot_disjoint(int64_t itemsize_a, int64_t ndim_a, const int64_t *a, int64_t itemsize_b,
                     int64_t ndim_b, const int64_t *b) {
  return surely_disjoint({a[0], itemsize_a, static_cast<int>(ndim_a), a + 1, a + 1 + ndim_a},
                         {b[0], itemsize_b, static_cast<int>(ndim_b), b + 1, b + 1 + ndim_b});
}

SOT_EXPORT(sot_disjoint);
