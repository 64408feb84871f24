// Operations that walk one axis of a C array in order. `split` holds the product of the sizes
// before that axis, its own size, and the product of those after it.
#include <algorithm>
#include <functional>

#include "exports.h"
#include "routines.h"
#include "wide_code.h"

namespace {

enum class Scan : int64_t { kByLoop = 0, kSum = 1, kProduct = 2 };

constexpr int64_t kLongRow = 32; // from here NumPy's vector code repays its call
constexpr int64_t kLanes = 256;  // this many walks go side by side
constexpr int64_t kFewLanes = 12;

// Walks that begin `apart` items from each other, and go `step` items at a time.
struct Lanes {
  int64_t first_item, first_walk, count, apart, step;
};

struct Split {
  explicit Split(const int64_t *words) : outer(words[0]), length(words[1]), inner(words[2]) {}

  // Calls `visit(lanes)` for the walks from `first` to `end`, at most `most` at once.
  template <class Visit>
  void each_lanes(int64_t first, int64_t end, int64_t most, Visit visit) const {
    while (first < end) {
      const int64_t column = first % inner, left = std::min(most, end - first);
      const int64_t count = inner == 1 ? left : std::min(left, inner - column);
      visit(
          Lanes{(first - column) * length + column, first, count, inner == 1 ? length : 1, inner});
      first += count;
    }
  }

  int64_t walks() const { return outer * inner; }

  int64_t outer, length, inner;
};

struct Truth { // any byte but zero is true
  uint8_t byte;
  operator int() const { return byte != 0; }
};

template <class T, bool Largest>
SOT_WIDE_CODE void keep_better(const T *__restrict items, int64_t position, int64_t count,
                               T *__restrict best, int64_t *__restrict positions) {
  for (int64_t lane = 0; lane < count; ++lane) {
    const T old = best[lane], item = items[lane];
    const bool is_better = !(Largest ? old >= item : old <= item) & (old == old);
    positions[lane] += (position - positions[lane]) & -static_cast<int64_t>(is_better);
    best[lane] = is_better ? item : old;
  }
}

// Too few walks to fill a vector. A better item is rare in a long one, so a branch costs little.
template <class T, class Keeps>
void find_by_turns(const Lanes lanes, int64_t length, const T *items, int64_t *positions,
                   Keeps keeps) {
  std::fill_n(positions, lanes.count, 0);
  for (int64_t first = 1; first < length; first += kLanes)
    for (int64_t lane = 0; lane < lanes.count; ++lane) {
      const T *walk = items + lane * lanes.apart;
      T best = walk[positions[lane] * lanes.step];
      for (int64_t i = first, end = std::min(first + kLanes, length); i < end; ++i)
        if (const T item = walk[i * lanes.step];
            __builtin_expect(!keeps(best, item), 0) && best == best)
          best = item, positions[lane] = i;
    }
}

template <class T>
void find_extremes(const Lanes lanes, int64_t length, bool largest, const T *items,
                   int64_t *positions) {
  if (lanes.count < kFewLanes && length >= kLongRow)
    return largest ? find_by_turns(lanes, length, items, positions, std::greater_equal<>())
                   : find_by_turns(lanes, length, items, positions, std::less_equal<>());
  T best[kLanes], gathered[kLanes];
  for (int64_t lane = 0; lane < lanes.count; ++lane)
    best[lane] = items[lane * lanes.apart];
  std::fill_n(positions, lanes.count, 0);
  for (int64_t i = 1; i < length; ++i) {
    const T *row = items + i * lanes.step;
    if (lanes.apart != 1) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < lanes.count; ++lane)
        gathered[lane] = row[lane * lanes.apart];
      row = gathered;
    }
    (largest ? keep_better<T, true> : keep_better<T, false>)(row, i, lanes.count, best, positions);
  }
}

// Several rows at once, so that one's step need not wait for its last.
template <int Rows, class T, class Combine>
void run_along_rows(int64_t length, const T *items, T *results, Combine combine) {
  T totals[Rows];
  for (int row = 0; row < Rows; ++row)
    results[row * length] = totals[row] = items[row * length];
  for (int64_t i = 1; i < length; ++i)
    for (int row = 0; row < Rows; ++row)
      results[row * length + i] = totals[row] = combine(totals[row], items[row * length + i]);
}

template <class T, class Combine>
void run_along(const Lanes lanes, int64_t length, const T *items, T *results, Combine combine) {
  if (lanes.step == 1) {
    int64_t row = 0;
    for (; row + 4 <= lanes.count; row += 4)
      run_along_rows<4>(length, items + row * length, results + row * length, combine);
    for (; row < lanes.count; ++row)
      run_along_rows<1>(length, items + row * length, results + row * length, combine);
    return;
  }
  std::copy_n(items, lanes.count, results);
  for (int64_t at = lanes.step; at < length * lanes.step; at += lanes.step)
    for (int64_t i = at; i < at + lanes.count; ++i)
      results[i] = combine(results[i - lanes.step], items[i]);
}

// NumPy's loops allow an output that trails an input, as its own `accumulate` relies on.
void run_loop_along(const Lanes lanes, int64_t length, PyUFuncGenericFunction loop, void *data,
                    npy_intp itemsize, char *items, char *results) {
  const bool in_rows = lanes.step == 1;
  const npy_intp steps[] = {itemsize, itemsize, itemsize}, step = lanes.step * itemsize;
  const npy_intp count = in_rows ? length - 1 : lanes.count;
  for (int64_t row = 0; row < (in_rows ? lanes.count : 1); ++row) {
    char *from = items + row * length * itemsize, *to = results + row * length * itemsize;
    std::memcpy(to, from, in_rows ? itemsize : count * itemsize);
    for (int64_t i = 0; i < (in_rows ? count > 0 : length - 1); ++i) {
      char *arguments[] = {to + i * step, from + (i + 1) * step, to + (i + 1) * step};
      loop(arguments, &count, steps, data);
    }
  }
}

// Shares the walks among threads. Columns go in wide parts, as narrow ones would share cache lines.
Division division_of(const Split split, double item_ns) {
  Division division(split.walks() * split.length * item_ns);
  const int64_t widest = split.outer * std::max<int64_t>(split.inner / kLanes, 1);
  division.chunks = std::clamp<int64_t>(widest, 1, division.chunks);
  if (split.inner > 1)
    division.chunks = std::min<int64_t>(division.chunks, division.participants);
  return division;
}

} // namespace

// Writes the position of the first largest or smallest item, or of the first NaN. The axis is not
// empty.
extern "C" void sot_arg_reduce(int64_t typenum, int64_t largest, const int64_t *words, char *items,
                               int64_t *positions) {
  const Split split(words);
  const int64_t itemsize = native_itemsize(typenum);
  if (split.inner == 1 && (split.length >= kLongRow || split.outer == 1)) {
    const PyArray_ArrFuncs *functions = functions_of(typenum);
    PyArray_ArgFunc *find = largest ? functions->argmax : functions->argmin;
    all_ranges(split.outer, 20 + split.length * itemsize / 24.0, [&](int64_t row, int64_t end) {
      for (; row < end; ++row)
        find(items + row * split.length * itemsize, split.length,
             reinterpret_cast<npy_intp *>(positions + row), nullptr);
      return true;
    });
    return;
  }
  const Division division = division_of(split, 0.6);
  WithoutGil released(division.is_long);
  in_ranges(division, split.walks(), [&](int64_t first, int64_t end) {
    // Rows are read once for each position, so those in hand must fit in the nearest cache.
    const int64_t most =
        split.inner > 1 ? kLanes : std::min(kLanes, 16384 / (split.length * itemsize));
    split.each_lanes(first, end, most, [&](const Lanes lanes) {
      const auto find = [&](auto zero) {
        find_extremes(lanes, split.length, largest,
                      reinterpret_cast<decltype(zero) *>(items) + lanes.first_item,
                      positions + lanes.first_walk);
      };
      typenum == NPY_BOOL ? find(Truth{}) : with_type(kind_of(typenum), itemsize, find);
    });
  });
}

// Writes the running results of `loop`. Returns 0 if one of the `watched` flags was raised.
extern "C" int64_t sot_accumulate(int64_t typenum, Scan scan, PyUFuncGenericFunction loop,
                                  void *loop_data, const int64_t *words, char *items, char *results,
                                  int64_t watched) {
  const Split split(words);
  if (split.walks() * split.length == 0)
    return 1;
  const int64_t itemsize = stored_itemsize(typenum);
  const auto run = [&](const Lanes lanes) {
    char *from = items + lanes.first_item * itemsize, *to = results + lanes.first_item * itemsize;
    if (scan == Scan::kByLoop)
      return run_loop_along(lanes, split.length, loop, loop_data, itemsize, from, to);
    with_type(PyTypeNum_ISFLOAT(typenum) ? 'f' : 'u', itemsize, [&](auto zero) {
      using T = decltype(zero);
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>; // so that it may wrap
      const auto along = [&](auto combine) {
        run_along(lanes, split.length, reinterpret_cast<T *>(from), reinterpret_cast<T *>(to),
                  combine);
      };
      scan == Scan::kSum ? along(std::plus<Wide>()) : along(std::multiplies<Wide>());
    });
  };
  const Division division = division_of(split, scan == Scan::kByLoop && split.inner == 1 ? 3 : 0.7);
  WithoutGil released(division.is_long);
  return !flags_in_ranges(
      division, split.walks(), flags_from_numpy(static_cast<unsigned>(watched)),
      [&](int64_t first, int64_t end) { split.each_lanes(first, end, INT64_MAX, run); });
}

// `reduceat` of a vector: NumPy's loop on each segment but for its first item, which it starts
// from.
extern "C" int64_t sot_reduce_segments(PyUFuncGenericFunction loop, void *loop_data,
                                       int64_t itemsize, const int64_t *x_words,
                                       const int64_t *start_words, char *out, int64_t watched) {
  const Strided x(x_words, 1);
  const Vector<int64_t> starts(start_words);
  const npy_intp size = x.shape[0], steps[] = {0, x.strides[0], 0};
  const Division division(starts.size * 10 + size * 0.5);
  std::atomic<bool> valid{true};
  const auto reduce = [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const int64_t start = starts[i], stop = i + 1 < starts.size ? starts[i + 1] : size;
      if (start < 0 || start >= size || stop < 0 || stop > size) {
        valid = false;
        return;
      }
      char *const total = out + i * itemsize, *const item = x.data + start * steps[1];
      with_size(itemsize, [&](auto bytes) { std::memcpy(total, item, bytes); });
      char *arguments[] = {total, item + steps[1], total};
      if (const npy_intp rest = stop - start - 1; rest > 0)
        loop(arguments, &rest, steps, loop_data);
    }
  };
  WithoutGil released(division.is_long);
  const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
  return !flags_in_ranges(division, starts.size, flags, reduce) && valid;
}

SOT_EXPORT(sot_arg_reduce);
SOT_EXPORT(sot_accumulate);
SOT_EXPORT(sot_reduce_segments);
