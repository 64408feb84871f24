// Sliding dot products of two contiguous vectors, each summed as `np.correlate` sums it.
#include <algorithm>

#include "exports.h"
#include "routines.h"
#include "wide_code.h"

namespace {

// NumPy sums this many floats in turn, where the whole window fits. It leaves the rest to its
// `dot`.
constexpr int64_t kShortWindow = 11;
constexpr int64_t kLongWindow = 4096; // BLAS may want its own threads for a longer product
constexpr int64_t kBlock = 512;

template <class T>
SOT_WIDE_CODE void slide(const T *signal, const T *window, int64_t width, int64_t count,
                         T *__restrict out) {
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t end = std::min(first + kBlock, count);
    std::fill(out + first, out + end, T{0});
    for (int64_t tap = 0; tap < width; ++tap)
      for (int64_t i = first; i < end; ++i)
        out[i] += signal[i + tap] * window[tap];
  }
}

} // namespace

// The window is not longer than the signal. At first, `before` of its items hang over the start.
extern "C" void sot_correlate(int64_t typenum, char *signal, int64_t length, char *window,
                              int64_t width, int64_t before, int64_t count, char *out) {
  PyArray_DotFunc *const dot = functions_of(typenum)->dotfunc;
  const int64_t size = native_itemsize(typenum);
  const auto by_dots = [=](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const int64_t start = std::max<int64_t>(i - before, 0), skipped = start - (i - before);
      dot(signal + start * size, size, window + skipped * size, size, out + i * size,
          std::min(width - skipped, length - start), nullptr);
    }
    return true;
  };
  if (width > kLongWindow) {
    WithoutGil released(true);
    by_dots(0, count);
  } else if (width > kShortWindow) {
    all_ranges(count, 10 + width * 0.1, by_dots);
  } else {
    const int64_t whole = length - width + 1;
    by_dots(0, before);
    by_dots(before + whole, count);
    all_ranges(whole, 0.3 + width * 0.1, [=](int64_t first, int64_t end) {
      const auto run = [=](auto zero) {
        using T = decltype(zero);
        slide(reinterpret_cast<T *>(signal) + first, reinterpret_cast<T *>(window), width,
              end - first, reinterpret_cast<T *>(out) + before + first);
      };
      return size == 4 ? run(float{}) : run(double{}), true;
    });
  }
}

SOT_EXPORT(sot_correlate);
