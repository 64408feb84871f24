// Sorting the rows of an array in C order with NumPy's own functions, which settle the order of
// ties.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "exports.h"
#include "routines.h"

namespace {

constexpr int64_t kLongRow = 1024;

// NumPy's stable sort merges runs. It beats the vector code only if there are few of them.
template <class T> bool is_shuffled(const T *items, int64_t length) {
  int64_t turns = 0, numbers = items[0] == items[0] && items[1] == items[1];
  for (int64_t i = 2; i < length; ++i) {
    turns += (items[i - 2] <= items[i - 1]) != (items[i - 1] <= items[i]);
    numbers &= items[i] == items[i];
  }
  return numbers && turns > length / 4;
}

// A stable order is any sorted one in which equal items are then put in the order of their places.
template <class T>
bool order_ties(const T *items, int64_t length, npy_intp *order, PyArray_SortFunc *sort_places) {
  for (int64_t first = 0, end; first < length; first = end) {
    for (end = first + 1; end < length && items[order[end]] == items[order[first]];)
      ++end;
    if (end - first > 1 && sort_places(order + first, end - first, nullptr) < 0)
      return false;
  }
  return true;
}

double sort_ns(int64_t length) { return 20 + 0.5 * length * std::log2(length); }

} // namespace

extern "C" int64_t sot_sort(int64_t typenum, int64_t stable, int64_t rows, int64_t length,
                            const char *items, char *out) {
  PyArray_SortFunc *sort = functions_of(typenum)->sort[stable ? NPY_STABLESORT : NPY_QUICKSORT];
  const int64_t bytes = length * native_itemsize(typenum);
  return length == 0 || (sort && all_ranges(rows, sort_ns(length), [&](int64_t row, int64_t end) {
                           for (; row < end; ++row)
                             if (sort(std::memcpy(out + row * bytes, items + row * bytes, bytes),
                                      length, nullptr) < 0)
                               return false;
                           return true;
                         }));
}

extern "C" int64_t sot_argsort(int64_t typenum, int64_t stable, int64_t rows, int64_t length,
                               char *items, npy_intp *out) {
  PyArray_ArgSortFunc *quick = functions_of(typenum)->argsort[NPY_QUICKSORT];
  PyArray_ArgSortFunc *merge = functions_of(typenum)->argsort[NPY_STABLESORT];
  PyArray_SortFunc *sort_places = functions_of(NPY_INTP)->sort[NPY_QUICKSORT];
  if (length == 0 || !quick || !merge || !sort_places)
    return length == 0;
  const int64_t itemsize = native_itemsize(typenum);
  const auto sort_row = [&](char *row, npy_intp *order) {
    std::iota(order, order + length, 0);
    if (!stable || itemsize < 4 || length < kLongRow)
      return (stable ? merge : quick)(row, order, length, nullptr) >= 0;
    return with_type(kind_of(typenum), itemsize, [&](auto zero) {
      const auto *typed = reinterpret_cast<decltype(zero) *>(row);
      if (!is_shuffled(typed, length))
        return merge(row, order, length, nullptr) >= 0;
      return quick(row, order, length, nullptr) >= 0 &&
             order_ties(typed, length, order, sort_places);
    });
  };
  return all_ranges(rows, 2 * sort_ns(length), [&](int64_t row, int64_t end) {
    for (; row < end; ++row)
      if (!sort_row(items + row * length * itemsize, out + row * length))
        return false;
    return true;
  });
}

SOT_EXPORT(sot_sort);
SOT_EXPORT(sot_argsort);
