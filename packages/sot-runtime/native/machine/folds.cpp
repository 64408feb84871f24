#include "folds.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "exports.h"
#include "wide_code.h"

namespace {

constexpr int kLanes = 8;         // NumPy keeps so many partial sums
constexpr int kLongestLeaf = 128; // and halves any longer run

// GCC keeps a vector in memory if the registers are narrower, so none is wider than AVX2's.
template <class Float> struct Register {
  static constexpr int kItems = 32 / sizeof(Float);
  typedef Float Vector __attribute__((vector_size(32)));
};

template <class Float> using Vector = typename Register<Float>::Vector;

template <class Float> struct PartialSums {
  static constexpr int kItems = Register<Float>::kItems, kParts = kLanes / kItems;

  __attribute__((always_inline)) void start(const Float *terms) {
    for (int part = 0; part < kParts; ++part)
      std::memcpy(&parts[part], terms + part * kItems, sizeof parts[part]);
  }

  __attribute__((always_inline)) void add(const Float *terms) {
    PartialSums next;
    next.start(terms);
    for (int part = 0; part < kParts; ++part)
      parts[part] += next.parts[part];
  }

  // Neighbours first: ((0 + 1) + (2 + 3)) + ((4 + 5) + (6 + 7)).
  __attribute__((always_inline)) Float total() const {
    Vector<Float> r = parts[0];
    if constexpr (kParts == 1) {
      r += Vector<Float>{r[1], r[0], r[3], r[2], r[5], r[4], r[7], r[6]};
      r += Vector<Float>{r[2], r[3], r[0], r[1], r[6], r[7], r[4], r[5]};
      return r[0] + r[4];
    } else {
      const Vector<Float> s = parts[1];
      r = Vector<Float>{r[0], s[0], r[2], s[2]} + Vector<Float>{r[1], s[1], r[3], s[3]};
      return (r[0] + r[2]) + (r[1] + r[3]);
    }
  }

  Vector<Float> parts[kParts];
};

// Goes on with the partial sums `r` of a leaf's first `done` terms, and gives its total.
template <class Float>
__attribute__((always_inline)) inline Float finish_leaf(PartialSums<Float> &r, const Float *terms,
                                                        int64_t done, int64_t count) {
  for (; done + kLanes <= count; done += kLanes)
    r.add(terms + done);
  Float total = 0 + r.total();
  for (; done < count; ++done)
    total += terms[done];
  return total;
}

template <class Float>
__attribute__((always_inline)) inline Float sum_leaf(const Float *terms, int64_t count) {
  if (count >= kLanes) {
    PartialSums<Float> r;
    r.start(terms);
    return finish_leaf(r, terms, kLanes, count);
  }
  Float total = 0;
  for (int64_t done = 0; done < count; ++done)
    total += terms[done];
  return total;
}

// Sums leaves side by side, since each addition must wait for the one before. None is shorter than
// the first.
template <class Float, int kCount>
__attribute__((always_inline)) inline Float sum_leaves(const Float *terms,
                                                       const int64_t (&ends)[kCount]) {
  const Float *leaves[kCount];
  PartialSums<Float> r[kCount];
  for (int i = 0; i < kCount; ++i) {
    leaves[i] = terms + (i ? ends[i - 1] : 0);
    r[i].start(leaves[i]);
  }
  for (int64_t done = kLanes; done < ends[0]; done += kLanes)
    for (int i = 0; i < kCount; ++i) {
      __builtin_prefetch(leaves[i] + done + kCount * kLongestLeaf);
      r[i].add(leaves[i] + done);
    }
  Float totals[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i)
    totals[i] = finish_leaf(r[i], leaves[i], ends[0], terms + ends[i] - leaves[i]);
  if constexpr (kCount == 2)
    return totals[0] + totals[1];
  else
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

// Starting every part of a sum from 0.0 changes only the signs of zeros, and NumPy's own first 0.0
// erases those.
template <class Float> SOT_WIDE_CODE Float sum_pairwise(const Float *terms, int64_t count) {
  if (count <= kLongestLeaf)
    return sum_leaf(terms, count);
  const int64_t half = first_half(count), rest = count - half;
  if (rest <= kLongestLeaf)
    return sum_leaves<Float, 2>(terms, {half, count});
  if (half > kLongestLeaf && rest - first_half(rest) <= kLongestLeaf &&
      half - first_half(half) <= kLongestLeaf)
    return sum_leaves<Float, 4>(terms, {first_half(half), half, half + first_half(rest), count});
  return sum_pairwise(terms, half) + sum_pairwise(terms + half, rest);
}

// Calls `action` with the length as a constant if it is at most `kLanes`, so that loops unroll.
template <int kLength = kLanes, class Action>
__attribute__((always_inline)) inline auto with_length(int64_t length, Action action) {
  if constexpr (kLength < 2)
    return action(length);
  else
    return length == kLength ? action(std::integral_constant<int64_t, kLength>{})
                             : with_length<kLength - 1>(length, action);
}

template <class Float>
SOT_WIDE_CODE int64_t sum_floats_along(char *totals, const char *items, int64_t rows,
                                       int64_t length) {
  auto *__restrict total = reinterpret_cast<Float *>(totals);
  const auto *__restrict terms = reinterpret_cast<const Float *>(items);
  if (length > kLongestLeaf) {
    for (int64_t row = 0; row < rows; ++row)
      total[row] = sum_pairwise(terms + row * length, length);
    return rows;
  }
  with_length(length, [&](auto count) __attribute__((always_inline)) {
    for (int64_t row = 0; row < rows; ++row)
      total[row] = sum_leaf(terms + row * count, count);
  });
  return rows;
}

// A bool counts as 1 whatever its byte holds.
template <class Item> auto term_at(const char *items, int64_t index) {
  if constexpr (std::is_same_v<Item, bool>) {
    return static_cast<uint8_t>(items[index] != 0);
  } else {
    Item item;
    std::memcpy(&item, items + index * sizeof item, sizeof item);
    return item;
  }
}

// Narrow terms are summed in narrow lanes, for as long as those cannot overflow.
template <class Item, class Partial, int64_t kRun>
SOT_WIDE_CODE int64_t sum_integers_along(char *totals, const char *items, int64_t rows,
                                         int64_t length) {
  for (int64_t row = 0; row < rows; ++row, items += length * sizeof(Item)) {
    uint64_t total = 0;
    for (int64_t begin = 0, end; begin < length; begin = end) {
      end = begin + std::min(kRun, length - begin);
      Partial partial = 0;
      for (int64_t i = begin; i < end; ++i)
        partial += term_at<Item>(items, i);
      total += partial;
    }
    reinterpret_cast<uint64_t *>(totals)[row] = total;
  }
  return rows;
}

// Combines some columns of every row with totals that stay in registers.
template <int kColumns, class Float, class Combine>
__attribute__((always_inline)) inline void
fold_columns(Float *totals, const char *items, int64_t rows, int64_t length, Combine combine) {
  using Part = std::conditional_t<kColumns % Register<Float>::kItems == 0, Vector<Float>, Float>;
  constexpr int kItems = sizeof(Part) / sizeof(Float), kParts = kColumns / kItems;
  Part held[kParts], term;
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part)
    std::memcpy(&held[part], totals + part * kItems, sizeof term);
  for (int64_t row = 0; row < rows; ++row, items += length * sizeof(Float))
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part) {
      std::memcpy(&term, items + part * sizeof term, sizeof term);
      combine(held[part], term);
    }
#pragma GCC unroll 8
  for (int part = 0; part < kParts; ++part)
    std::memcpy(totals + part * kItems, &held[part], sizeof term);
}

template <class Float, class Combine>
__attribute__((always_inline)) inline void
fold_across(char *totals, const char *items, int64_t rows, int64_t length, Combine combine) {
  auto *__restrict total = reinterpret_cast<Float *>(totals);
  constexpr int kVector = Register<Float>::kItems;
  int64_t done = 0;
  const auto take = [&](auto count) __attribute__((always_inline)) {
    for (; done + count <= length; done += count)
      fold_columns<count>(total + done, items + done * sizeof(Float), rows, length, combine);
  };
  take(std::integral_constant<int, 8 * kVector>{});
  take(std::integral_constant<int, 4 * kVector>{});
  take(std::integral_constant<int, 2 * kVector>{});
  take(std::integral_constant<int, kVector>{});
  with_length<kVector - 1>(length - done, [&](auto count) __attribute__((always_inline)) {
    if constexpr (std::is_same_v<decltype(count), int64_t>)
      take(std::integral_constant<int, 1>{});
    else
      take(count);
  });
}

template <class Float>
SOT_WIDE_CODE void sum_floats_across(char *totals, const char *items, int64_t rows,
                                     int64_t length) {
  fold_across<Float>(totals, items, rows, length, [](auto &a, const auto &b) { a += b; });
}

template <class Item>
SOT_WIDE_CODE void sum_integers_across(char *totals, const char *items, int64_t rows,
                                       int64_t length) {
  auto *__restrict total = reinterpret_cast<uint64_t *>(totals);
  for (int64_t row = 0; row < rows; ++row, items += length * sizeof(Item))
    for (int64_t column = 0; column < length; ++column)
      total[column] += term_at<Item>(items, column);
}

// Of two zeros NumPy's loop keeps the second, and of two NaNs the first.
template <class Float, bool kLargest>
SOT_WIDE_CODE void extremes_across(char *totals, const char *items, int64_t rows, int64_t length) {
  fold_across<Float>(totals, items, rows, length, [](auto &a, const auto &b) {
    a = ((kLargest ? a > b : a < b) | (a != a)) ? a : b;
  });
}

// Which zero or NaN comes out depends on how NumPy's loop pairs its lanes, so those are left to it.
template <class Item, bool kLargest>
int64_t extremes_along(char *totals, const char *items, int64_t rows, int64_t length) {
  const auto *terms = reinterpret_cast<const Item *>(items);
  return with_length(length, [&](auto count) {
    for (int64_t row = 0; row < rows; ++row, terms += count) {
      Item best = terms[0], poison = best;
      for (int64_t i = 1; i < count; ++i) {
        best = kLargest ? std::max(best, terms[i]) : std::min(best, terms[i]);
        if constexpr (std::is_floating_point_v<Item>)
          poison += terms[i];
      }
      if (std::is_floating_point_v<Item> && (best == 0 || poison != poison))
        return row;
      reinterpret_cast<Item *>(totals)[row] = best;
    }
    return rows;
  });
}

template <class Item, class Partial, int64_t kRun = INT64_MAX> void sum_integers(Folds &folds) {
  folds.along = sum_integers_along<Item, Partial, kRun>;
  folds.across = sum_integers_across<Item>;
}

template <class Float> void sum_floats(Folds &folds) {
  folds.along = sum_floats_along<Float>;
  folds.across = sum_floats_across<Float>;
}

void choose_sum(Folds &folds, int slot_typenum) {
  switch (slot_typenum) {
  case NPY_BOOL:
    return sum_integers<bool, uint16_t, 1 << 15>(folds);
  case NPY_UINT8:
    return sum_integers<uint8_t, uint32_t, 1 << 15>(folds);
  case NPY_INT8:
    return sum_integers<int8_t, int32_t, 1 << 15>(folds);
  case NPY_UINT16:
    return sum_integers<uint16_t, uint32_t, 1 << 15>(folds);
  case NPY_INT16:
    return sum_integers<int16_t, int32_t, 1 << 15>(folds);
  case NPY_UINT32:
    return sum_integers<uint32_t, uint64_t>(folds);
  case NPY_INT32:
    return sum_integers<int32_t, uint64_t>(folds);
  case NPY_FLOAT:
    return sum_floats<float>(folds);
  case NPY_DOUBLE:
    return sum_floats<double>(folds);
  default:
    return sum_integers<uint64_t, uint64_t>(folds);
  }
}

template <class Float, bool kLargest> void float_extremes(Folds &folds) {
  folds.along = extremes_along<Float, kLargest>;
  folds.across = extremes_across<Float, kLargest>;
  const Float start = kLargest ? -INFINITY : INFINITY;
  std::memcpy(&folds.start, &start, sizeof start);
}

template <bool kLargest> void choose_extreme(Folds &folds, int typenum) {
  folds.longest_row = 24;
  switch (typenum) {
  case NPY_FLOAT:
    return float_extremes<float, kLargest>(folds);
  case NPY_DOUBLE:
    return float_extremes<double, kLargest>(folds);
  case NPY_INT64:
    folds.along = extremes_along<int64_t, kLargest>;
    break;
  case NPY_UINT8:
    folds.along = extremes_along<uint8_t, kLargest>;
    break;
  }
}

} // namespace

Folds::Folds(const Reduction &reduction) {
  const int typenum = reduction.typenum;
  if (reduction.fold == Fold::kSum && (native_itemsize(typenum) == 8 || typenum == NPY_FLOAT))
    choose_sum(*this, reduction.slot_typenum);
  else if (reduction.fold == Fold::kMaximum)
    choose_extreme<true>(*this, typenum);
  else if (reduction.fold == Fold::kMinimum)
    choose_extreme<false>(*this, typenum);
}

void mark_leaf_ends(uint8_t *groups, int64_t count) {
  if (count <= kLongestLeaf) {
    groups[count / kLanes - 1] = true;
    return;
  }
  const int64_t half = first_half(count);
  mark_leaf_ends(groups, half);
  mark_leaf_ends(groups + half / kLanes, count - half);
}

template <class Float> Float sum_of_leaves(const Float *terms, int64_t count) {
  if (count <= kLongestLeaf) {
    const Float *r = terms + count - kLanes;
    return ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));
  }
  const int64_t half = first_half(count);
  return sum_of_leaves(terms, half) + sum_of_leaves(terms + half, count - half);
}
template float sum_of_leaves(const float *, int64_t);
template double sum_of_leaves(const double *, int64_t);

double sot_sum_double(const double *terms, int64_t count) { return sum_pairwise(terms, count); }
float sot_sum_float(const float *terms, int64_t count) { return sum_pairwise(terms, count); }

SOT_EXPORT(sot_sum_double);
SOT_EXPORT(sot_sum_float);
