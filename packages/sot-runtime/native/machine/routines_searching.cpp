// Finding, counting and interpolating. The searches probe the same elements as NumPy's do, so that
// they agree with it even on a table that is not sorted.
#include <algorithm>
#include <cmath>

#include "routines.h"
#include "routines_support.h"

namespace {

// Writes the position of each true byte, `step` words apart, without a branch on the byte.
int64_t find_true(const uint8_t *mask, int64_t length, int64_t *out, int64_t step, int64_t room) {
  int64_t found = 0, i = 0;
  for (; i + 8 <= length && found + 8 <= room; i += 8) {
    uint64_t eight;
    std::memcpy(&eight, mask + i, 8);
    for (int64_t j = i; eight && j < i + 8; ++j) {
      out[found * step] = j;
      found += mask[j] != 0;
    }
  }
  for (; i < length && found < room; ++i) {
    out[found * step] = i;
    found += mask[i] != 0;
  }
  return found;
}

int64_t count_true(const uint8_t *mask, int64_t length) {
  constexpr int64_t kBlock = 240; // so that a count fits in a byte, and vectors are full
  int64_t count = 0;
  for (int64_t first = 0; first < length; first += kBlock) {
    uint8_t in_block = 0;
    for (int64_t i = first, end = std::min(first + kBlock, length); i < end; ++i)
      in_block += mask[i] != 0;
    count += in_block;
  }
  return count;
}

// NumPy's order, in which NaN comes last.
template <class T> bool before(T a, T b) { return (a < b) | ((b != b) & (a == a)); }

// The first position from `low` up to `high` whose element is not `passed`.
template <class T, class Passed>
int64_t bisect(const Vector<T> &table, int64_t low, int64_t high, Passed passed) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    const int64_t onward = -static_cast<int64_t>(passed(table[middle])); // a mask, not a branch
    low += (middle + 1 - low) & onward;
    high = middle + ((high - middle) & onward);
  }
  return low;
}

template <class T, bool Right>
void search(const Vector<T> table, int64_t count, const T *keys, int64_t *out) {
  const auto passes = [](T element, T key) {
    return Right ? !before(key, element) : before(element, key);
  };
  for (int64_t i = 0; i < count; ++i) {
    const T key = keys[i];
    // The last key's place bounds this one's from one side.
    const bool rises = i == 0 || passes(keys[i - 1], key);
    const int64_t last = i ? out[i - 1] : 0;
    out[i] = bisect(table, rises ? last : 0, rises ? table.size : std::min(last + 1, table.size),
                    [&](T element) { return passes(element, key); });
  }
}

// The last point at or before `key`, which lies within the table. It is sought near `guess` first.
int64_t find_segment(const Vector<double> &xs, double key, int64_t guess) {
  constexpr int64_t kNear = 8;
  if (xs.size <= 4) {
    int64_t point = 0;
    while (point + 1 < xs.size && key >= xs[point + 1])
      ++point;
    return point;
  }
  guess = std::clamp<int64_t>(guess, 1, xs.size - 3);
  int64_t low = 0, high = xs.size;
  if (key < xs[guess]) {
    if (!(key < xs[guess - 1]))
      return guess - 1;
    high = guess - 1;
    low = guess > kNear && key >= xs[guess - kNear] ? guess - kNear : 0;
  } else {
    for (int64_t point : {guess, guess + 1})
      if (key < xs[point + 1])
        return point;
    low = guess + 2;
    high = guess + kNear + 1 < xs.size && key < xs[guess + kNear] ? guess + kNear : xs.size;
  }
  return bisect(xs, low, high, [key](double x) { return key >= x; }) - 1;
}

double on_segment(const Vector<double> &xs, const Vector<double> &ys, int64_t point, double key) {
  if (point == xs.size - 1 || xs[point] == key)
    return ys[point];
  const double slope = (ys[point + 1] - ys[point]) / (xs[point + 1] - xs[point]);
  double value = slope * (key - xs[point]) + ys[point];
  if (std::isnan(value)) // an infinity at one end may leave the other usable
    value = slope * (key - xs[point + 1]) + ys[point + 1];
  return std::isnan(value) && ys[point] == ys[point + 1] ? ys[point] : value;
}

} // namespace

Array *sot_nonzero(int64_t ndim, const int64_t *words) {
  const Strided mask(words, ndim);
  const auto *bytes = reinterpret_cast<const uint8_t *>(mask.data);
  int64_t strides[kMaxRank];
  const int64_t size = c_strides(1, ndim, mask.shape, strides), width = mask.shape[ndim - 1];
  const int64_t shape[2] = {count_true(bytes, size), ndim};
  Array *result = sot_array_new(NPY_INTP, 2, shape, false);
  if (!result)
    return nullptr;
  WithoutGil released(size > kLongWork);
  auto *out = reinterpret_cast<int64_t *>(result->data);
  int64_t room = shape[0], row[kMaxRank] = {};
  for (int64_t first = 0; first < size && room; first += width) {
    const int64_t found = find_true(bytes + first, width, out + ndim - 1, ndim, room);
    for (int64_t axis = 0; axis < ndim - 1; ++axis)
      for (int64_t i = 0; i < found; ++i)
        out[i * ndim + axis] = row[axis];
    out += found * ndim;
    room -= found;
    for (int64_t axis = ndim - 2; axis >= 0 && ++row[axis] == mask.shape[axis]; --axis)
      row[axis] = 0;
  }
  std::fill_n(out, room * ndim, 0); // there is room left only if another thread wrote the mask
  return result;
}

Array *sot_bincount(const int64_t *x, const int64_t *weights, int64_t min_length) {
  const Vector<uint64_t> bins(x);
  if (min_length < 0 || (weights && bins.size == 0)) // NumPy gives integers for no weights at all
    return nullptr;
  // Most callers give a length that covers every bin, which saves a pass to find the largest.
  for (int64_t length = min_length;;) {
    Array *result = sot_array_new(weights ? NPY_DOUBLE : NPY_INTP, 1, &length, true);
    if (!result)
      return nullptr;
    uint64_t largest = 0;
    int64_t i = 0;
    {
      WithoutGil released(bins.size > kLongWork);
      const uint64_t limit = length;
      uint64_t bin;
      if (weights) {
        const Vector<double> terms(weights);
        auto *totals = reinterpret_cast<double *>(result->data);
        for (; i < bins.size && (bin = bins[i]) < limit; ++i)
          totals[bin] += terms[i];
      } else {
        auto *counts = reinterpret_cast<int64_t *>(result->data);
        for (; i < bins.size && (bin = bins[i]) < limit; ++i)
          ++counts[bin];
      }
      for (int64_t rest = i; rest < bins.size; ++rest)
        largest = std::max(largest, bins[rest]);
    }
    if (i == bins.size)
      return result;
    sot_array_release(result);
    if (largest >= INT64_MAX) // a negative bin
      return nullptr;
    length = std::max<int64_t>(length, largest + 1);
  }
}

void sot_searchsorted(int64_t itemsize, int64_t kind, const int64_t *table, int64_t right,
                      int64_t count, const char *keys, int64_t *out) {
  WithoutGil released(count > kLongWork / 8);
  with_type(kind, itemsize, [&](auto zero) {
    using T = decltype(zero);
    (right ? search<T, true> : search<T, false>)(Vector<T>(table), count,
                                                 reinterpret_cast<const T *>(keys), out);
  });
}

void sot_interp(const int64_t *x_words, const int64_t *y_words, double left, double right,
                int64_t count, const double *keys, double *out) {
  const Vector<double> xs(x_words), ys(y_words);
  WithoutGil released(count > kLongWork / 8);
  int64_t point = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double key = keys[i];
    if (std::isnan(key)) {
      out[i] = xs.size == 1 ? ys[0] : key;
      continue;
    }
    point = key > xs[xs.size - 1] ? xs.size : key < xs[0] ? -1 : find_segment(xs, key, point);
    out[i] = point < 0 ? left : point == xs.size ? right : on_segment(xs, ys, point, key);
  }
}

void sot_progression(int64_t typenum, int64_t itemsize, const char *first_two, int64_t count,
                     char *out) {
  for (int64_t i = 0; i < std::min<int64_t>(count, 2); ++i)
    std::memcpy(out + i * itemsize, first_two + i * 8, itemsize);
  if (count <= 2)
    return;
  PyArray_Descr *dtype = PyArray_DescrFromType(static_cast<int>(typenum));
  PyDataType_GetArrFuncs(dtype)->fill(out, count, nullptr);
  Py_DECREF(dtype);
}
