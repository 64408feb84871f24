// The reductions that are worth doing without NumPy's loops. Each gives the bits that those give.
#pragma once

#include <cstdint>

#include "plan.h"

// Any of these is null where NumPy's loop must serve. Rows are contiguous and side by side.
struct Folds {
  explicit Folds(const Reduction &reduction);

  // Reduces each row along itself, into `totals`. Returns the rows done: it stops at one that only
  // NumPy's loop can settle.
  int64_t (*along)(char *totals, const char *items, int64_t rows, int64_t length) = nullptr;
  int64_t longest_row = INT64_MAX; // for `along`

  // Combines the rows in turn with the one row of `totals`.
  void (*across)(char *totals, const char *items, int64_t rows, int64_t length) = nullptr;
  uint64_t start = 0; // the bits that each of those totals begins with
};

// Where NumPy's pairwise sum divides a run of more than 128 elements.
inline int64_t first_half(int64_t count) { return count / 2 & -8; }

// Marks each group of eight terms that ends a leaf of the pairwise sum of `count`, a multiple of 8.
void mark_leaf_ends(uint8_t *groups, int64_t count);
// That sum, if each marked group holds its leaf's partial sums.
template <class Float> Float sum_of_leaves(const Float *terms, int64_t count);

extern "C" {
// NumPy's sum of contiguous terms.
double sot_sum_double(const double *terms, int64_t count);
float sot_sum_float(const float *terms, int64_t count);
}
