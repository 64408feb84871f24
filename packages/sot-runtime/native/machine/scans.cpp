#include "scans.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <type_traits>

#include "array.h"
#include "exports.h"
#include "float_flags.h"

namespace {

constexpr int64_t kLongRow = 32;      // from here NumPy's vector code repays its call
constexpr int64_t kColumnBlock = 256; // the best items of this many columns are kept at once
constexpr int64_t kLongWork = 1 << 16;

struct Split {
  int64_t outer, length, inner;
  explicit Split(const int64_t *words) : outer(words[0]), length(words[1]), inner(words[2]) {}
  int64_t size() const { return outer * length * inner; }
};

template <class Work> void without_gil_if_long(Split split, Work work) {
  PyThreadState *paused = split.size() >= kLongWork ? PyEval_SaveThread() : nullptr;
  work();
  if (paused)
    PyEval_RestoreThread(paused);
}

// Calls `work` with a value of the C type of a native dtype other than bool.
template <class Work> void with_type(int64_t typenum, Work work) {
  const bool is_signed = PyTypeNum_ISSIGNED(typenum);
  const int itemsize = native_itemsize(typenum);
  if (PyTypeNum_ISFLOAT(typenum))
    itemsize == 4 ? work(float{}) : work(double{});
  else if (itemsize == 1)
    is_signed ? work(int8_t{}) : work(uint8_t{});
  else if (itemsize == 2)
    is_signed ? work(int16_t{}) : work(uint16_t{});
  else if (itemsize == 4)
    is_signed ? work(int32_t{}) : work(uint32_t{});
  else
    is_signed ? work(int64_t{}) : work(uint64_t{});
}

struct Truth { // any byte but zero is true
  uint8_t byte;
  operator int() const { return byte != 0; }
};

template <class T, class Keeps>
void find_extremes(Split split, const T *items, int64_t *positions, Keeps keeps) {
  const auto replaces = [&](T best, T item) { return !keeps(best, item) & (best == best); };
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    if (split.inner == 1) {
      T best = items[0];
      int64_t position = 0;
      for (int64_t i = 1; i < split.length; ++i) {
        const bool better = replaces(best, items[i]);
        position = better ? i : position;
        best = better ? items[i] : best;
      }
      *positions = position;
    }
    for (int64_t first = 0; first < split.inner && split.inner > 1; first += kColumnBlock) {
      const int64_t count = std::min(kColumnBlock, split.inner - first);
      T best[kColumnBlock];
      std::copy_n(items + first, count, best);
      std::fill_n(positions + first, count, 0);
      for (int64_t i = 1; i < split.length; ++i) {
        const T *row = items + i * split.inner + first;
        for (int64_t column = 0; column < count; ++column) {
          const bool better = replaces(best[column], row[column]);
          positions[first + column] = better ? i : positions[first + column];
          best[column] = better ? row[column] : best[column];
        }
      }
    }
    items += split.length * split.inner;
    positions += split.inner;
  }
}

template <class T, class Combine>
void run_along(Split split, const T *items, T *results, Combine combine) {
  const int64_t count = split.length * split.inner;
  for (int64_t outer = 0; outer < split.outer; ++outer, items += count, results += count) {
    if (split.inner == 1) {
      T total = results[0] = items[0];
      for (int64_t i = 1; i < count; ++i)
        results[i] = total = combine(total, items[i]);
      continue;
    }
    std::copy_n(items, split.inner, results);
    for (int64_t i = split.inner; i < count; ++i)
      results[i] = combine(results[i - split.inner], items[i]);
  }
}

// NumPy's loops allow an output that trails an input, as its own `accumulate` relies on.
void run_loop_along(Split split, PyUFuncGenericFunction loop, void *data, npy_intp itemsize,
                    char *items, char *results) {
  const int64_t row = split.inner * itemsize, block = split.length * row;
  const npy_intp steps[] = {itemsize, itemsize, itemsize};
  const npy_intp count = split.inner == 1 ? split.length - 1 : split.inner;
  const int64_t calls = split.inner == 1 ? count > 0 : split.length - 1;
  for (int64_t outer = 0; outer < split.outer; ++outer, items += block, results += block) {
    std::memcpy(results, items, row);
    for (int64_t i = 0; i < calls; ++i) {
      char *arguments[] = {results + i * row, items + (i + 1) * row, results + (i + 1) * row};
      loop(arguments, &count, steps, data);
    }
  }
}

} // namespace

void sot_arg_reduce(int64_t typenum, int64_t largest, const int64_t *words, char *items,
                    int64_t *positions) {
  const Split split(words);
  if (split.inner == 1 && split.length >= kLongRow) {
    PyArray_Descr *dtype = PyArray_DescrFromType(static_cast<int>(typenum));
    const PyArray_ArrFuncs *functions = PyDataType_GetArrFuncs(dtype);
    PyArray_ArgFunc *find = largest ? functions->argmax : functions->argmin;
    Py_DECREF(dtype);
    const int64_t row = split.length * native_itemsize(typenum);
    return without_gil_if_long(split, [&] {
      for (int64_t outer = 0; outer < split.outer; ++outer)
        find(items + outer * row, split.length, reinterpret_cast<npy_intp *>(positions + outer),
             nullptr);
    });
  }
  const auto find = [&](auto zero) {
    const auto *typed = reinterpret_cast<const decltype(zero) *>(items);
    largest ? find_extremes(split, typed, positions, std::greater_equal<>())
            : find_extremes(split, typed, positions, std::less_equal<>());
  };
  without_gil_if_long(split,
                      [&] { typenum == NPY_BOOL ? find(Truth{}) : with_type(typenum, find); });
}

int64_t sot_accumulate(int64_t typenum, Scan scan, PyUFuncGenericFunction loop, void *loop_data,
                       const int64_t *words, char *items, char *results, int64_t watched) {
  const Split split(words);
  if (split.size() == 0)
    return 1;
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>; // so that it may wrap
    const T *typed = reinterpret_cast<const T *>(items);
    if (scan == Scan::kSum)
      run_along(split, typed, reinterpret_cast<T *>(results), std::plus<Wide>());
    else
      run_along(split, typed, reinterpret_cast<T *>(results), std::multiplies<Wide>());
  };
  const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
  bool flagged = false;
  without_gil_if_long(split, [&] {
    take_flags(flags);
    if (scan == Scan::kByLoop)
      run_loop_along(split, loop, loop_data, stored_itemsize(typenum), items, results);
    else
      with_type(typenum, run);
    flagged = take_flags(flags);
  });
  return !flagged;
}

SOT_EXPORT(sot_arg_reduce);
SOT_EXPORT(sot_accumulate);
