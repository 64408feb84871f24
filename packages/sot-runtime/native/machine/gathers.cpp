// Reading an array at positions that other arrays hold. Each routine refuses one out of range.
#include "exports.h"
#include "picks.h"

namespace {

constexpr int64_t kBatch = 256;

template <class Copy>
bool gather_run(const AxisPicks picks, int64_t first, int64_t end, const char *data, char *out,
                int64_t bytes, Copy copy) {
#pragma GCC unroll 4
  for (int64_t i = first; i < end; ++i) {
    int64_t position = picks[i];
    if (!is_within(position, picks.size))
      return false;
    copy(out + i * bytes, data + position * picks.stride);
  }
  return true;
}

// With the sizes as constants, the loop over a contiguous vector needs no multiplication.
bool gather_items(const AxisPicks &picks, int64_t first, int64_t end, const char *data, char *out,
                  int64_t itemsize) {
  return with_size(itemsize, [&](auto size) __attribute__((flatten)) {
    constexpr int64_t kSize = decltype(size)::value;
    const auto run = [&](int64_t step, int64_t stride) {
      return gather_run({picks.positions, step, picks.size, stride}, first, end, data, out, kSize,
                        CopyItem<kSize>());
    };
    return picks.stride != kSize ? run(picks.step, picks.stride)
           : picks.step == 8     ? run(8, kSize)
                                 : run(picks.step, kSize);
  });
}

bool gather_rows(const AxisPicks &picks, const Row &row, int64_t first, int64_t end,
                 const char *data, char *out) {
  return row.with_copy(
      [&](auto copy) { return gather_run(picks, first, end, data, out, row.bytes, copy); });
}

bool gather_rows(const Picks &picks, const Row &row, int64_t first, int64_t end, const char *data,
                 char *out) {
  if (picks.rank == 1)
    return gather_rows(picks.axes[0], row, first, end, data, out);
  const int64_t bytes = row.bytes;
  return row.with_copy([&](auto copy) {
    for (int64_t offsets[kBatch]; first < end; first += kBatch) {
      const int64_t count = std::min(kBatch, end - first);
      const auto item = [first](int64_t i) { return first + i; };
      if (!picks.find_offsets(count, item, offsets))
        return false;
      for (int64_t i = 0; i < count; ++i)
        copy(out + (first + i) * bytes, data + offsets[i]);
    }
    return true;
  });
}

} // namespace

// `indices` holds the address and step of `count` positions for each of x's first `picked` axes.
extern "C" int64_t sot_gather(int64_t itemsize, int64_t ndim, const int64_t *words, int64_t picked,
                              int64_t count, const int64_t *indices, char *out) {
  const Strided x(words, ndim);
  if (ndim == 1) {
    const AxisPicks picks{reinterpret_cast<const char *>(indices[0]), indices[1], x.shape[0],
                          x.strides[0]};
    return all_ranges(count, reach_ns(picks.size * itemsize), [&](int64_t first, int64_t end) {
      return gather_items(picks, first, end, x.data, out, itemsize);
    });
  }
  const Picks picks(x, picked, indices);
  const Row row = row_out_of(x, itemsize, ndim, picked);
  double bytes = row.bytes;
  for (int64_t axis = 0; axis < picked; ++axis)
    bytes *= x.shape[axis];
  const double each_ns = 0.4 * picked + reach_ns(bytes) + row.copy_ns();
  return all_ranges(count, each_ns, [&](int64_t first, int64_t end) {
    return gather_rows(picks, row, first, end, x.data, out);
  });
}

// Picks along the middle axis of an array of three, in C order.
extern "C" int64_t sot_take(int64_t itemsize, const char *data, int64_t outer, int64_t length,
                            int64_t inner, const int64_t *index_words, char *out) {
  const Vector<int64_t> index(index_words);
  const Row row(itemsize, 1, &inner, &itemsize, &itemsize);
  const int64_t count = index.size, bytes = row.bytes;
  const auto take = [&](int64_t first, int64_t end) {
    const AxisPicks picks{index.data, index.stride, length, bytes};
    for (int64_t block = first / count; block * count < end; ++block) {
      const int64_t from = std::max<int64_t>(first - block * count, 0);
      const int64_t to = std::min(end - block * count, count);
      const char *source = data + block * length * bytes;
      char *target = out + block * count * bytes;
      if (!(inner == 1 ? gather_items(picks, from, to, source, target, itemsize)
                       : gather_rows(picks, row, from, to, source, target)))
        return false;
    }
    return true;
  };
  // Whether an index counts as out of range when nothing is taken differs between NumPy's versions.
  return outer * inner > 0 &&
         all_ranges(outer * count, reach_ns(length * bytes) + row.copy_ns(), take);
}

SOT_EXPORT(sot_gather);
SOT_EXPORT(sot_take);
