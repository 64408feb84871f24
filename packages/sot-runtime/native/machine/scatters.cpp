// Writing, updating and counting at positions that other arrays hold.
#include "counting.h"
#include "exports.h"
#include "memory.h"
#include "overlap.h"
#include "survey.h"

namespace {

constexpr int64_t kSmallTarget = 16384; // in bytes

enum Update { kAssign, kAdd, kSubtract, kMultiply, kMaximum, kMinimum };

// A NaN raises the invalid flag in a comparison, which leaves it to NumPy if that could warn.
template <class T, Update How> T updated(T old, T value) {
  // Unsigned arithmetic wraps round, as NumPy's integers do.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wide a = static_cast<Wide>(old), b = static_cast<Wide>(value);
  switch (How) {
  case kAssign:
    return value;
  case kAdd:
    return static_cast<T>(a + b);
  case kSubtract:
    return static_cast<T>(a - b);
  case kMultiply:
    return static_cast<T>(a * b);
  default:
    if (old != old) { // which is a quiet comparison
      std::feraiseexcept(FE_INVALID);
      return old;
    }
    return (How == kMaximum ? old > value : old < value) ? old : value;
  }
}

struct Scatter {
  char *target;
  const char *values;
  int64_t count, value_step;
  const Picks &picks;
  const Row &row;
  std::atomic<bool> *has_strayed; // set by a position out of range along the only axis
};

// Calls `visit(row of the target, its values)` for the items `item(0)` to `item(count - 1)`.
template <class Item, class Visit>
void each_row(const Scatter job, int64_t count, Item item, Visit visit) {
  for (int64_t first = 0, offsets[kSurveyBlock]; first < count; first += kSurveyBlock) {
    const int64_t length = std::min(kSurveyBlock, count - first);
    const auto batched = [=](int64_t i) { return item(first + i); };
    if (!job.picks.find_offsets(length, batched, offsets))
      return;
    for (int64_t i = 0; i < length; ++i)
      visit(job.target + offsets[i], job.values + batched(i) * job.value_step);
  }
}

template <class Visit> class RowWriter : public Writer {
public:
  RowWriter(const Scatter &job, Visit visit) : job_(job), visit_(visit) {}

  void write_run(int64_t first, int64_t end) const override {
    const auto item = [first](int64_t i) { return first + i; };
    job_.picks.rank == 1 ? along_one_axis(end - first, item)
                         : each_row(job_, end - first, item, visit_);
  }
  void write_listed(const int64_t *items, int64_t count) const override {
    const auto item = [items](int64_t i) { return items[i]; };
    job_.picks.rank == 1 ? along_one_axis(count, item) : each_row(job_, count, item, visit_);
  }

private:
  template <class Item> void along_one_axis(int64_t count, Item item) const {
    const Scatter job = job_; // copies, which no write can change
    const AxisPicks picks = job.picks.axes[0];
    const Visit visit = visit_;
    for (int64_t i = 0; i < count; ++i)
      if (int64_t at = item(i), position = picks[at]; is_within(position, picks.size))
        visit(job.target + position * picks.stride, job.values + at * job.value_step);
      else
        job.has_strayed->store(true, std::memory_order_relaxed);
  }

  const Scatter job_;
  const Visit visit_;
};

template <class T, Update How> struct UpdateItem {
  void operator()(char *element, const char *value) const {
    T &old = *reinterpret_cast<T *>(element);
    old = updated<T, How>(old, *reinterpret_cast<const T *>(value));
  }
};

using UpdateRun = void (*)(char *to, int64_t stride, const char *from, int64_t hop, int64_t length);

template <class T, Update How>
void update_run(char *__restrict to, int64_t stride, const char *from, int64_t hop,
                int64_t length) {
  const bool is_dense = stride == sizeof(T) && hop == sizeof(T);
  for (int64_t i = 0; is_dense && i < length; ++i)
    UpdateItem<T, How>()(to + i * sizeof(T), from + i * sizeof(T));
  for (int64_t i = 0; !is_dense && i < length; ++i)
    UpdateItem<T, How>()(to + i * stride, from + i * hop);
}

template <class Visit>
unsigned write_all(const Scatter &job, const Survey &survey, unsigned watched, Visit visit) {
  const AxisPicks &first = job.picks.axes[0];
  const double each_ns = 0.2 * job.picks.rank + job.row.copy_ns() +
                         reach_ns(static_cast<double>(first.size) * std::abs(first.stride));
  return survey.write(RowWriter<Visit>(job, visit), first.size, each_ns, watched);
}

unsigned update_rows(const Scatter &job, const Survey &survey, unsigned watched, UpdateRun run) {
  return write_all(job, survey, watched, [&walk = job.row.walk, run](char *to, const char *from) {
    walk.each_run(to, from, run);
  });
}

template <class T, Update How>
unsigned update(const Scatter &job, const Survey &survey, unsigned watched) {
  return job.row.walk.count == 1 ? write_all(job, survey, watched, UpdateItem<T, How>())
                                 : update_rows(job, survey, watched, update_run<T, How>);
}

template <class T>
unsigned update(int64_t how, const Scatter &job, const Survey &survey, unsigned watched) {
  // Only an order depends on an integer's sign.
  using Bits = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                           std::common_type<T>>::type;
  return (how == kAdd        ? update<Bits, kAdd>
          : how == kSubtract ? update<Bits, kSubtract>
          : how == kMultiply ? update<Bits, kMultiply>
          : how == kMaximum  ? update<T, kMaximum>
                             : update<T, kMinimum>)(job, survey, watched);
}

// NumPy warns of a float error after it has written everything. So the old values are noted, and if
// a flag is raised they are put back, to let NumPy do the whole update itself.
template <class Apply> bool undoing_errors(const Scatter &job, const Region &whole, Apply apply) {
  int64_t strides[kMaxRank];
  const int64_t bytes = c_strides(whole.itemsize, whole.ndim, whole.shape, strides);
  const bool saves_whole = bytes <= 2 * job.count * job.row.bytes;
  char *const saved = allocate_buffer(saves_whole ? bytes : job.count * job.row.bytes);
  if (!saved)
    return false;
  const auto exchange = [&](bool restores) {
    const int first = saves_whole ? 0 : job.picks.rank;
    const int64_t *own = whole.strides + first, *dense = strides + first;
    const Row row(whole.itemsize, whole.ndim - first, whole.shape + first, restores ? own : dense,
                  restores ? dense : own);
    row.with_copy([&](auto copy) {
      char *next = saved;
      const auto visit = [&](char *at, const char *) {
        restores ? copy(at, next) : copy(next, at);
        next += row.bytes;
      };
      const auto item = [](int64_t i) { return i; };
      saves_whole ? visit(job.target, nullptr) : each_row(job, job.count, item, visit);
    });
  };
  exchange(false);
  const bool clean = !apply();
  if (!clean)
    exchange(true);
  release_buffer(saved);
  return clean;
}

// Whether the order of the writes cannot matter beyond the order of the positions.
bool is_plain(const Region &whole, int64_t picked, int64_t count, const int64_t *indices,
              const int64_t *values) {
  for (int axis = 0; axis < picked; ++axis) {
    const int64_t *index = indices + 2 * axis;
    // NumPy may take several reversed indices from their other end.
    if ((picked > 1 && index[1] < 0) ||
        !surely_disjoint(whole, {index[0], 8, 1, &count, index + 1}))
      return false;
  }
  int64_t shape[kMaxRank] = {count};
  std::copy(whole.shape + picked, whole.shape + whole.ndim, shape + 1);
  const int rank = static_cast<int>(whole.ndim - picked + 1);
  return surely_disjoint(whole, {values[0], whole.itemsize, rank, shape, values + 1}) &&
         !may_overlap_itself(whole);
}

// Adds the terms up in their bins on this thread, unless a bin is out of range.
template <class T, class Term>
bool add_up(const Vector<uint64_t> bins, int64_t first, int64_t end, T *totals, uint64_t length,
            Term term) {
#pragma GCC unroll 4
  for (int64_t i = first; i < end; ++i) {
    const uint64_t bin = bins[i];
    if (bin >= length)
      return false;
    totals[bin] += term(i);
  }
  return true;
}

// Null if a bin is not below `length`.
Array *count_unsurveyed(const Vector<uint64_t> bins, const int64_t *weights, int64_t length) {
  Array *result = sot_array_new(weights ? NPY_DOUBLE : NPY_INTP, 1, &length, true);
  if (!result)
    return nullptr;
  bool valid;
  if (weights) {
    WithoutGil released(bins.size > kLongWork);
    valid = add_up(bins, 0, bins.size, reinterpret_cast<double *>(result->data), length,
                   [terms = Vector<double>(weights)](int64_t i) { return terms[i]; });
  } else {
    valid =
        count_apart(bins.size, 0.6, reinterpret_cast<int64_t *>(result->data), length,
                    [=](int64_t first, int64_t end, int64_t *counts) {
                      return add_up(bins, first, end, counts, length, [](int64_t) { return 1; });
                    });
  }
  return valid ? result : (sot_array_release(result), nullptr);
}

} // namespace

// `indices` is as for a gather. `values` is an address, a stride along the positions, and one for
// each axis that is not picked.
extern "C" int64_t sot_scatter(int64_t itemsize, int64_t ndim, const int64_t *words, int64_t picked,
                               int64_t count, const int64_t *indices, const int64_t *values,
                               int64_t how, int64_t kind, int64_t watched) {
  if (count == 0)
    return true;
  const Strided x(words, ndim);
  const Picks picks(x, picked, indices);
  const Row row(itemsize, ndim - picked, x.shape + picked, x.strides + picked, values + 2);
  // A small target is quicker to put back than a long index is to check, and too small to share.
  const bool checks_late = how != kAssign && picked == 1 && row.bytes > 0 &&
                           x.shape[0] * row.bytes <= std::min(kSmallTarget, 2 * count);
  const Survey survey(picks.axes[0], count, checks_late);
  for (int axis = 0; axis < picked && !checks_late; ++axis) {
    const Span valid{-x.shape[axis], x.shape[axis] - 1};
    if (!valid.holds(axis ? span_of(picks.axes[axis], 0, count) : survey.whole))
      return false;
  }
  if (row.bytes == 0)
    return true;
  const Region whole{words[0], itemsize, static_cast<int>(ndim), x.shape, x.strides};
  if (!is_plain(whole, picked, count, indices, values))
    return false;
  std::atomic<bool> has_strayed{false};
  const auto *source = reinterpret_cast<const char *>(values[0]);
  const Scatter job{x.data, source, count, values[1], picks, row, &has_strayed};
  if (how == kAssign)
    return row.with_copy([&](auto copy) { return !write_all(job, survey, 0, copy); });
  const unsigned flags = kind == 'f' ? flags_from_numpy(static_cast<unsigned>(watched)) : 0;
  const auto apply = [&] {
    return with_type(kind, itemsize,
                     [&](auto zero) { return update<decltype(zero)>(how, job, survey, flags); }) ||
           (checks_late && has_strayed);
  };
  return flags || checks_late ? undoing_errors(job, whole, apply) : !apply();
}

// `weights` may be null. The result is null where NumPy raises, or memory runs out.
extern "C" Array *sot_bincount(const int64_t *x, const int64_t *weights, int64_t min_length) {
  const Vector<uint64_t> bins(x);
  if (min_length < 0 || (weights && bins.size == 0)) // NumPy gives integers for no weights at all
    return nullptr;
  if (bins.size == 0)
    return count_unsurveyed(bins, nullptr, min_length);
  // Most callers give a length that covers every bin. Then a survey is of use only for sharing the
  // work, which is hopeless if each block is spread over a table that stays in the cache.
  const AxisPicks positions{bins.data, bins.stride, 0, 0};
  const auto shares_by_bins = [&](int64_t length) {
    if (bins.size < kLongWork || thread_count() == 1 || (!weights && bins.size > 4 * length))
      return false;
    const Span block = span_of(positions, bins.size / 2, bins.size / 2 + kSurveyBlock);
    return length > 1 << 16 || block.high / 2 - block.low / 2 < length / 8;
  };
  if (min_length > 0 && !shares_by_bins(min_length))
    if (Array *result = count_unsurveyed(bins, weights, min_length))
      return result;

  const Survey survey(positions, bins.size);
  if (survey.whole.low < 0 || survey.whole.high == INT64_MAX)
    return nullptr;
  const int64_t length = std::max(min_length, survey.whole.high + 1), one = 1;
  if (!shares_by_bins(length))
    return count_unsurveyed(bins, weights, length);
  Array *result = sot_array_new(weights ? NPY_DOUBLE : NPY_INTP, 1, &length, true);
  if (!result)
    return nullptr;
  const int64_t target[] = {0, length, 8}, index[] = {x[0], x[2]};
  const Picks picks(Strided(target, 1), 1, index);
  const Row row(8, 0, nullptr, nullptr, nullptr);
  const auto *terms = weights ? reinterpret_cast<const void *>(weights[0]) : &one;
  const int64_t step = weights ? weights[2] : 0;
  std::atomic<bool> has_strayed; // only if another thread writes the bins
  const Scatter job{result->data, static_cast<const char *>(terms), bins.size, step, picks, row,
                    &has_strayed};
  (weights ? update<double, kAdd> : update<uint64_t, kAdd>)(job, survey, 0);
  return result;
}

SOT_EXPORT(sot_scatter);
SOT_EXPORT(sot_bincount);
