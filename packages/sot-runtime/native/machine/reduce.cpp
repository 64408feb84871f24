#include "reduce.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "float_flags.h"
#include "folds.h"
#include "transfer.h"

namespace {

using Item = uint64_t; // one element, in the low bytes

constexpr int64_t kShortRow = 8; // NumPy reduces fewer elements than this from left to right
constexpr int64_t kShortInnerRow = 128;
constexpr int kMaxSplitDepth = 9;
constexpr int64_t kMostGroups = 512; // of eight terms, in a tile whose leaves are summed

char *bytes_of(Item &item) { return reinterpret_cast<char *>(&item); }

// One thread's part in a reduction.
class Reducer {
public:
  Reducer(Launch &launch, int participant, ReductionShape shape, char *output)
      : launch_(launch), runner_(launch, participant), reduction_(*launch.plan.reduction),
        folds_(reduction_), shape_(shape), output_(output),
        itemsize_(native_itemsize(reduction_.typenum)),
        term_size_(native_itemsize(reduction_.slot_typenum)), tile_size_(launch.tiling.size) {}
  Reducer(const Reducer &) = delete;
  ~Reducer() { check_flags(); }

  // Reduces consecutive elements.
  Item run(int64_t begin, int64_t count) {
    if (launch_.has_refused())
      return 0;
    if (const int64_t batch = reduction_.batch; batch && count > batch) {
      Item total = run(begin, batch);
      for (int64_t done = batch; done < count; done += batch) {
        Item part = run(begin + done, std::min(batch, count - done));
        combine(total, part);
      }
      return total;
    }
    if (sums_leaves_ && count <= tile_size_ && count % 8 == 0 && count / 8 <= kMostGroups) {
      Item total = 0;
      // An error in the additions would pass for one in the terms. Apart, each is noticed.
      sums_leaves_ = itemsize_ == 4 ? sum_by_leaves<float>(begin, count, total)
                                    : sum_by_leaves<double>(begin, count, total);
      if (sums_leaves_)
        return total;
    }
    if (count <= tile_size_)
      return fold_new(tile(begin, count), count);
    if (reduction_.rounds() && !reduction_.is_sequential()) {
      const int64_t half = first_half(count);
      Item total = run(begin, half);
      combine(total, run(begin + half, count - half));
      return total;
    }
    Item total = 0;
    for (int64_t at = begin, end = begin + count, part; at < end && !launch_.has_refused();
         at += part) {
      part = runner_.tile_length(at, end);
      if (at == begin)
        total = fold_new(tile(at, part), part);
      else if (reduction_.is_sequential())
        fold(total, tile(at, part), part);
      else
        combine(total, fold_new(tile(at, part), part));
      if (reduction_.decisive && total == static_cast<Item>(*reduction_.decisive))
        break;
    }
    return total;
  }

  // Reduces each of some rows along itself.
  void along_rows(int64_t row, int64_t end) {
    const int64_t length = shape_.length, rows_per_tile = std::max<int64_t>(tile_size_ / length, 1);
    for (; row < end && !launch_.has_refused(); row += rows_per_tile) {
      char *totals = output_ + row * itemsize_;
      if (length > tile_size_) {
        store(totals, run(row * length, length));
        continue;
      }
      const int64_t rows = std::min(rows_per_tile, end - row), row_bytes = length * term_size_;
      char *items = tile(row * length, rows * length);
      const bool has_fold = folds_.along && length <= folds_.longest_row;
      if (!has_fold && length < kShortRow && rows > length) {
        for (int64_t column = 0; column < length; ++column)
          accumulate(totals, items + column * itemsize_, row_bytes, rows, column == 0);
        continue;
      }
      for (int64_t i = 0; i < rows; ++i) {
        if (has_fold)
          i += folds_.along(totals + i * itemsize_, items + i * row_bytes, rows - i, length);
        if (i < rows)
          store(totals + i * itemsize_, fold_by_numpy(items + i * row_bytes, length));
      }
    }
  }

  // Combines the rows of some outer indices, when a tile holds several rows.
  void across_short_rows(int64_t outer, int64_t end_outer) {
    const int64_t inner = shape_.inner, row_bytes = inner * itemsize_;
    const int64_t end = end_outer * shape_.length, rows_per_tile = tile_size_ / inner;
    char *totals = output_ + outer * row_bytes;
    int64_t combined = 0;
    for (int64_t row = outer * shape_.length; row < end && !launch_.has_refused();) {
      int64_t rows = std::min(rows_per_tile, end - row);
      char *items = tile(row * inner, rows * inner);
      for (row += rows; rows > 0;) {
        const int64_t count = std::min(rows, shape_.length - combined);
        accumulate_rows(totals, items, count, inner, combined == 0);
        items += count * inner * term_size_;
        rows -= count;
        if ((combined += count) == shape_.length) {
          combined = 0;
          totals += row_bytes;
        }
      }
    }
  }

  // Combines some columns of the rows of one outer index.
  void across_long_rows(int64_t outer, int64_t column, int64_t count) {
    char *totals = output_ + (outer * shape_.inner + column) * itemsize_;
    for (int64_t row = 0; row < shape_.length && !launch_.has_refused(); ++row) {
      char *items = tile((outer * shape_.length + row) * shape_.inner + column, count);
      accumulate_rows(totals, items, 1, count, row == 0);
    }
  }

  void combine(Item &total, Item part) const { fold(total, bytes_of(part), 1); }

  void store(char *target, Item item) const { fill_items(target, &item, itemsize_, 1); }

private:
  void check_flags() {
    if (take_flags(launch_.plan.watched) && reduction_.rounds())
      launch_.refuse();
  }

  char *tile(int64_t begin, int64_t count, const uint8_t *leaf_ends = nullptr) {
    check_flags();
    return runner_.run_tile(begin, count, leaf_ends);
  }

  // False if the total is not finite.
  template <class Float> bool sum_by_leaves(int64_t begin, int64_t count, Item &total) {
    if (count != marked_count_) {
      std::fill_n(leaf_ends_, count / 8, false);
      mark_leaf_ends(leaf_ends_, marked_count_ = count);
    }
    const auto *terms = reinterpret_cast<Float *>(tile(begin, count, leaf_ends_));
    const Float sum = sum_of_leaves(terms, count);
    std::memcpy(&total, &sum, sizeof sum);
    return std::isfinite(sum);
  }

  void fold(Item &total, char *items, int64_t count) const {
    char *arguments[] = {bytes_of(total), items, bytes_of(total)};
    const npy_intp steps[] = {0, itemsize_, 0};
    reduction_.loop(arguments, count, steps);
  }

  Item fold_new(char *items, int64_t count) const {
    if (reduction_.fold != Fold::kSum || !folds_.along)
      return fold_by_numpy(items, count);
    alignas(Item) char total[sizeof(Item)];
    folds_.along(total, items, 1, count);
    Item item = 0;
    std::memcpy(&item, total, itemsize_);
    return item;
  }

  Item fold_by_numpy(char *items, int64_t count) const {
    Item total = reduction_.identity.value_or(0);
    if (!reduction_.identity) {
      fill_items(bytes_of(total), items, itemsize_, 1);
      items += itemsize_;
      --count;
    }
    if (count > 0)
      fold(total, items, count);
    return total;
  }

  // Combines each of `count` items with a total of its own.
  void accumulate(char *totals, char *items, int64_t stride, int64_t count, bool is_first) const {
    if (is_first && !reduction_.identity) {
      return copy_items(totals, itemsize_, items, stride, itemsize_, count);
    }
    if (is_first)
      fill_items(totals, &*reduction_.identity, itemsize_, count);
    char *arguments[] = {totals, items, totals};
    const npy_intp steps[] = {itemsize_, stride, itemsize_};
    reduction_.loop(arguments, count, steps);
  }

  void accumulate_rows(char *totals, char *items, int64_t rows, int64_t length,
                       bool is_first) const {
    if (folds_.across) {
      if (is_first)
        fill_items(totals, &folds_.start, itemsize_, length);
      return folds_.across(totals, items, rows, length);
    }
    for (int64_t i = 0; i < rows; ++i)
      accumulate(totals, items + i * length * itemsize_, itemsize_, length, is_first && i == 0);
  }

  Launch &launch_;
  TileRunner runner_;
  const Reduction &reduction_;
  const Folds folds_;
  const ReductionShape shape_;
  char *const output_;
  const int itemsize_, term_size_;
  const int64_t tile_size_;
  bool sums_leaves_ = launch_.tiling.sums_leaves;
  int64_t marked_count_ = 0;
  uint8_t leaf_ends_[kMostGroups];
};

// Shares out `units` independent pieces of work, calling `work(reducer, first, end)`.
template <class Work>
void for_units(Launch &launch, ReductionShape shape, char *output, int64_t units, Work work) {
  Division division = launch.division;
  division.chunks = std::min(division.chunks, units);
  division.participants = static_cast<int>(std::min<int64_t>(division.participants, units));
  in_parallel(division, [&](Share &share) {
    Reducer reducer(launch, share.participant, shape, output);
    for (int64_t chunk; share.next(chunk);)
      work(reducer, part_start(units, division.chunks, chunk),
           part_start(units, division.chunks, chunk + 1));
  });
}

// Gives the threads the subtrees `depth` levels down each row's pairwise tree.
void reduce_split_rows(Launch &launch, ReductionShape shape, char *output, int depth) {
  Item partials[1 << kMaxSplitDepth];
  const int64_t units = shape.outer << depth;
  for_units(launch, shape, output, units, [&](Reducer &reducer, int64_t unit, int64_t end) {
    for (; unit < end; ++unit) {
      int64_t begin = (unit >> depth) * shape.length, count = shape.length;
      for (int level = depth - 1; level >= 0; --level) {
        const int64_t half = first_half(count);
        const bool second = unit >> level & 1;
        begin += second ? half : 0;
        count = second ? count - half : half;
      }
      partials[unit] = reducer.run(begin, count);
    }
  });
  Reducer reducer(launch, 0, shape, output);
  for (int64_t step = 1; step < int64_t{1} << depth; step *= 2)
    for (int64_t unit = 0; unit < units; unit += 2 * step)
      reducer.combine(partials[unit], partials[unit + step]);
  const int itemsize = native_itemsize(launch.plan.reduction->typenum);
  for (int64_t row = 0; row < shape.outer; ++row)
    reducer.store(output + row * itemsize, partials[row << depth]);
}

int split_depth(const Launch &launch, ReductionShape shape) {
  if (launch.plan.reduction->is_sequential() || launch.plan.reduction->batch)
    return 0;
  const int64_t wanted = std::min<int64_t>(launch.division.chunks, 1 << (kMaxSplitDepth - 1));
  int depth = 0;
  // Split only where one thread would too, so that the result does not depend on their number.
  while (shape.outer << depth < wanted && shape.length >> depth >= 2 * launch.tiling.size)
    ++depth;
  return depth;
}

} // namespace

ReductionShape::ReductionShape(const Plan &plan, const int64_t *shape) {
  const Reduction &reduction = *plan.reduction;
  for (int axis = 0; axis < plan.ndim; ++axis)
    (axis < reduction.first_axis ? outer
     : axis < reduction.end_axis ? length
                                 : inner) *= shape[axis];
}

void run_reduction(Launch &launch, ReductionShape shape, char *output, int64_t outer, int64_t end) {
  Reducer reducer(launch, 0, shape, output);
  if (shape.inner == 1)
    return reducer.along_rows(outer, end);
  if (shape.inner <= kShortInnerRow)
    return reducer.across_short_rows(outer, end);
  for (const int64_t most = launch.tiling.size; outer < end; ++outer)
    for (int64_t column = 0; column < shape.inner; column += most)
      reducer.across_long_rows(outer, column, std::min(most, shape.inner - column));
}

void run_reduction(Launch &launch, ReductionShape shape, char *output) {
  if (shape.inner == 1) {
    if (const int depth = split_depth(launch, shape))
      return reduce_split_rows(launch, shape, output, depth);
    return for_units(
        launch, shape, output, shape.outer,
        [](Reducer &reducer, int64_t row, int64_t end) { reducer.along_rows(row, end); });
  }
  if (shape.inner <= kShortInnerRow)
    return for_units(launch, shape, output, shape.outer,
                     [](Reducer &reducer, int64_t outer, int64_t end) {
                       reducer.across_short_rows(outer, end);
                     });
  const int64_t to_fit = (shape.inner - 1) / launch.tiling.size + 1;
  const int64_t to_share = std::min(launch.division.participants / shape.outer, shape.inner / 64);
  const int64_t blocks = std::max(to_fit, to_share);
  for_units(launch, shape, output, shape.outer * blocks,
            [&](Reducer &reducer, int64_t unit, int64_t end) {
              for (; unit < end; ++unit) {
                const int64_t column = part_start(shape.inner, blocks, unit % blocks);
                const int64_t end_column = part_start(shape.inner, blocks, unit % blocks + 1);
                reducer.across_long_rows(unit / blocks, column, end_column - column);
              }
            });
}

Array *new_totals(const Plan &plan, const int64_t *shape) {
  const Reduction &reduction = *plan.reduction;
  int64_t kept[kMaxRank];
  int rank = 0;
  for (int axis = 0; axis < plan.ndim; ++axis) {
    const bool is_reduced = reduction.first_axis <= axis && axis < reduction.end_axis;
    if (!is_reduced || reduction.keepdims)
      kept[rank++] = is_reduced ? 1 : shape[axis];
  }
  return sot_array_new(reduction.typenum, rank, kept, false);
}
