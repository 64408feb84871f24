// Batches of Fourier transforms: NumPy's own loop, with the rows shared among threads.
#include <algorithm>
#include <cmath>

#include "exports.h"
#include "routines.h"

namespace {

// NumPy's loop takes a few rows together in vectors. Parts of this many keep the same rows
// together.
constexpr int64_t kGroup = 16;
constexpr int64_t kLeastGroupsPerChunk = 4; // each call of the loop makes its plan anew
// The loop reports a lack of memory on its own thread, where we cannot see it. This NaN then stays.
constexpr uint32_t kUnwritten = 0x7ffa5c3d;

} // namespace

// Both arrays have three axes in C order, and are transformed along the middle one. `sizes` holds
// x's shape, the result's length, and the item sizes of the two.
extern "C" int64_t sot_fourier(PyUFuncGenericFunction loop, void *data, const int64_t *sizes,
                               char *x, char *factor, char *out, int64_t watched) {
  const int64_t outer = sizes[0], length = sizes[1], inner = sizes[2], out_length = sizes[3];
  const int64_t itemsize = sizes[4], out_itemsize = sizes[5];
  const int64_t block = length * inner * itemsize, out_block = out_length * inner * out_itemsize;
  if (outer * inner == 0)
    return true;
  const int64_t runs = inner == 1 ? 1 : outer, rows = inner == 1 ? outer : inner;
  const npy_intp steps[] = {inner == 1 ? block : itemsize, 0, inner == 1 ? out_block : out_itemsize,
                            inner * itemsize, inner * out_itemsize};
  const int64_t groups = std::max<int64_t>(rows / kGroup, 1); // in a run: the last takes the rest
  const double points = std::max(length, out_length);
  Division division(outer * inner * points * (2 + 0.5 * std::log2(points)));
  division.chunks = std::clamp<int64_t>(runs * groups / kLeastGroupsPerChunk, division.participants,
                                        division.chunks);
  std::atomic<bool> written{true};
  const auto transform = [&](int64_t first, int64_t end) {
    for (int64_t run = first / groups; run * groups < end; ++run) {
      const int64_t from = std::max<int64_t>(first - run * groups, 0) * kGroup;
      const int64_t to = end >= (run + 1) * groups ? rows : (end - run * groups) * kGroup;
      const npy_intp counts[] = {to - from, length, out_length};
      char *arguments[] = {x + run * block + from * steps[0], factor,
                           out + run * out_block + from * steps[2]};
      char *const mark = arguments[2] + (to - from - 1) * steps[2] + out_itemsize - 4;
      std::memcpy(mark, &kUnwritten, 4);
      loop(arguments, counts, steps, data);
      if (std::memcmp(mark, &kUnwritten, 4) == 0)
        written = false;
    }
  };
  unsigned raised;
  {
    WithoutGil released(division.is_long || division.chunks > 1);
    const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
    raised = flags_in_ranges(division, runs * groups, flags, transform);
  }
  if (!written)
    PyErr_Clear();
  return written && !raised;
}

SOT_EXPORT(sot_fourier);
