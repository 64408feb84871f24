// Reading and writing an array at positions that other arrays hold.
#include <algorithm>
#include <atomic>

#include "float_flags.h"
#include "memory.h"
#include "overlap.h"
#include "routines.h"
#include "routines_support.h"
#include "threads.h"

namespace {

enum Update { kAssign, kAdd, kSubtract, kMultiply, kMaximum, kMinimum };

// Turns the positions along one axis into offsets in bytes.
struct AxisPicks {
  bool add_offset(int64_t i, int64_t &offset) const {
    int64_t position = *reinterpret_cast<const int64_t *>(positions + i * step);
    position += position < 0 ? size : 0;
    offset += static_cast<uint64_t>(position) * stride;
    return static_cast<uint64_t>(position) < static_cast<uint64_t>(size);
  }

  const char *positions;
  int64_t step, size, stride;
};

struct ManyPicks {
  bool add_offset(int64_t i, int64_t &offset) const {
    bool valid = true;
    for (int axis = 0; axis < rank; ++axis)
      valid &= axes[axis].add_offset(i, offset);
    return valid;
  }

  AxisPicks axes[kMaxRank];
  int rank;
};

template <class Body>
bool with_picks(const Strided &x, int64_t picked, const int64_t *indices, Body body) {
  ManyPicks picks;
  picks.rank = static_cast<int>(picked);
  for (int axis = 0; axis < picked; ++axis)
    picks.axes[axis] = {reinterpret_cast<const char *>(indices[2 * axis]), indices[2 * axis + 1],
                        x.shape[axis], x.strides[axis]};
  return picked == 1 ? body(picks.axes[0]) : body(picks);
}

// Calls `visit(i, offset)` for each position, and stops at one that is out of range. Even positions
// that were checked before are checked again, as another thread may be writing them.
template <class Picks, class Visit>
bool each_pick(const Picks picks, int64_t first, int64_t end, Visit visit) {
  for (int64_t i = first; i < end; ++i) {
    int64_t offset = 0;
    if (!picks.add_offset(i, offset))
      return false;
    visit(i, offset);
  }
  return true;
}

template <class T, Update How> T updated(T old, T value) {
  // Unsigned arithmetic wraps round, as NumPy's integers do.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wide a = static_cast<Wide>(old), b = static_cast<Wide>(value);
  switch (How) {
  case kAdd:
    return static_cast<T>(a + b);
  case kSubtract:
    return static_cast<T>(a - b);
  case kMultiply:
    return static_cast<T>(a * b);
  case kMaximum:
    return std::max(old, value);
  default:
    return std::min(old, value);
  }
}

struct Scatter {
  char *target;
  const char *values;
  int64_t count, value_step;
  PairWalk row;
};

// Calls `visit(element, value)` for every element that is written, in order.
template <class T, class Picks, class Visit>
void each_element(const Scatter &job, const Picks &picks, Visit visit) {
  const auto at = [visit](char *element, const char *value) {
    visit(*reinterpret_cast<T *>(element), *reinterpret_cast<const T *>(value));
  };
  char *const target = job.target;
  const char *const values = job.values;
  const int64_t step = job.value_step;
  if (job.row.count == 1) {
    each_pick(picks, 0, job.count,
              [=](int64_t i, int64_t offset) { at(target + offset, values + i * step); });
    return;
  }
  each_pick(picks, 0, job.count, [&](int64_t i, int64_t offset) {
    job.row.each_run(target + offset, values + i * step,
                     [&](char *to, int64_t stride, const char *from, int64_t hop, int64_t length) {
                       for (int64_t j = 0; j < length; ++j)
                         at(to + j * stride, from + j * hop);
                     });
  });
}

// NumPy warns of a float error after it has written everything. So the old values are noted, and if
// a flag is raised they are put back, to let NumPy do the whole update itself.
template <class T, Update How, class Picks>
bool update(const Scatter &job, const Picks &picks, const Region &whole, unsigned watched) {
  const int64_t writes = job.count * job.row.count;
  const auto apply = [&] {
    WithoutGil released(writes > kLongWork);
    each_element<T>(job, picks, [](T &old, T value) { old = updated<T, How>(old, value); });
  };
  if (std::is_integral_v<T> || !watched)
    return apply(), true;

  int64_t strides[kMaxRank];
  const int64_t bytes = c_strides(sizeof(T), whole.ndim, whole.shape, strides);
  const bool saves_whole = bytes / static_cast<int64_t>(sizeof(T)) <= 2 * writes;
  struct Saved {
    T *element, value;
  };
  char *const buffer = allocate_buffer(saves_whole ? bytes : writes * sizeof(Saved));
  if (!buffer)
    return false;
  Saved *const log = reinterpret_cast<Saved *>(buffer), *end = log;
  if (saves_whole)
    PairWalk(whole.ndim, whole.shape, strides, whole.strides).copy<sizeof(T)>(buffer, job.target);
  else
    each_element<T>(job, picks, [&end](T &old, T) { *end++ = {&old, old}; });
  take_flags(watched);
  apply();
  const bool clean = !take_flags(watched);
  if (!clean && saves_whole)
    PairWalk(whole.ndim, whole.shape, whole.strides, strides).copy<sizeof(T)>(job.target, buffer);
  for (Saved *saved = log; !clean && saved != end; ++saved)
    *saved->element = saved->value;
  release_buffer(buffer);
  return clean;
}

template <size_t Size, class Picks> bool assign(const Scatter &job, const Picks &picks) {
  struct Item {
    char bytes[Size];
  };
  WithoutGil released(job.count * job.row.count > kLongWork);
  if (job.row.count == 1)
    each_element<Item>(job, picks, [](Item &element, Item value) { element = value; });
  else
    each_pick(picks, 0, job.count, [&](int64_t i, int64_t offset) {
      job.row.copy<Size>(job.target + offset, job.values + i * job.value_step);
    });
  return true;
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

} // namespace

int64_t sot_gather(int64_t itemsize, int64_t ndim, const int64_t *words, int64_t picked,
                   int64_t count, const int64_t *indices, char *out) {
  const Strided x(words, ndim);
  int64_t strides[kMaxRank];
  const int64_t row_bytes = c_strides(itemsize, ndim - picked, x.shape + picked, strides);
  const PairWalk row(ndim - picked, x.shape + picked, strides, x.strides + picked);
  const char *const data = x.data;
  const auto gather = [&](int64_t first, int64_t end) {
    return with_picks(x, picked, indices, [&](const auto &picks) {
      return with_size(itemsize, [&](auto size) {
        constexpr size_t kSize = decltype(size)::value;
        if (row.count == 1)
          return each_pick(picks, first, end, [out, data](int64_t i, int64_t offset) {
            std::memcpy(out + i * kSize, data + offset, kSize);
          });
        return each_pick(picks, first, end, [&](int64_t i, int64_t offset) {
          row.copy<kSize>(out + i * row_bytes, data + offset);
        });
      });
    });
  };
  if (count * row.count <= kLongWork)
    return gather(0, count);

  const Division division(static_cast<double>(count) * (picked + row_bytes / 16.0));
  std::atomic<bool> valid{true};
  WithoutGil released(division.is_long);
  in_parallel(division, [&](Share &share) {
    for (int64_t chunk; share.next(chunk);)
      if (!gather(part_start(count, division.chunks, chunk),
                  part_start(count, division.chunks, chunk + 1)))
        valid = false;
  });
  return valid;
}

int64_t sot_scatter(int64_t itemsize, int64_t ndim, const int64_t *words, int64_t picked,
                    int64_t count, const int64_t *indices, const int64_t *values, int64_t how,
                    int64_t kind, int64_t watched) {
  const Strided x(words, ndim);
  const Region whole{words[0], itemsize, static_cast<int>(ndim), x.shape, x.strides};
  const Scatter job{x.data, reinterpret_cast<const char *>(values[0]), count, values[1],
                    PairWalk(ndim - picked, x.shape + picked, x.strides + picked, values + 2)};
  const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
  return with_picks(x, picked, indices, [&](const auto &picks) {
    if (!each_pick(picks, 0, count, [](int64_t, int64_t) {}))
      return false;
    if (count == 0 || job.row.count == 0)
      return true;
    if (!is_plain(whole, picked, count, indices, values))
      return false;
    if (how == kAssign)
      return with_size(itemsize,
                       [&](auto size) { return assign<decltype(size)::value>(job, picks); });
    return with_type(kind, itemsize, [&](auto zero) {
      using T = decltype(zero);
      if constexpr (std::is_integral_v<T>) {
        if (how == kMaximum)
          return update<T, kMaximum>(job, picks, whole, flags);
        if (how == kMinimum)
          return update<T, kMinimum>(job, picks, whole, flags);
      }
      if (how == kMultiply)
        return update<T, kMultiply>(job, picks, whole, flags);
      return how == kAdd ? update<T, kAdd>(job, picks, whole, flags)
                         : update<T, kSubtract>(job, picks, whole, flags);
    });
  });
}
