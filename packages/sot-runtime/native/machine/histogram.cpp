// Counting numbers in bins of equal width.
#include "counting.h"
#include "exports.h"

// A bin holds its lower edge, and the last also its upper one. `counts` begins as zeros. Refuses
// bins so narrow or so wide that NumPy's own estimate of the bin could go astray.
extern "C" int64_t sot_histogram(const int64_t *x_words, const double *edges, int64_t bins,
                                 int64_t *counts) {
  const Vector<double> x(x_words);
  const double low = edges[0], high = edges[bins], reach = std::max(-low, high);
  if (!(reach > 1e-100 && reach < 1e100 && (high - low) / bins > reach * 1e-12))
    return false;
  const double scale = bins / (high - low);
  return count_apart(
      x.size, 2, counts, bins, [=](int64_t first, int64_t end, int64_t *__restrict own) {
        for (int64_t i = first; i < end; ++i)
          if (const double value = x[i]; value >= low && value <= high) {
            const int64_t near = std::min<int64_t>((value - low) * scale, bins - 1);
            ++own[near - (value < edges[near]) + ((value >= edges[near + 1]) & (near + 1 < bins))];
          }
        return true;
      });
}

SOT_EXPORT(sot_histogram);
