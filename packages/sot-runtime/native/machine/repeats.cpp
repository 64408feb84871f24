// Filling an array with repeated elements, or with a progression.
#include <algorithm>

#include "exports.h"
#include "routines.h"

// `np.repeat` of an array in C order, with a count for each position along the axis. Null where
// NumPy raises.
extern "C" Array *sot_repeat(int64_t typenum, int64_t ndim, const int64_t *words, int64_t axis,
                             const int64_t *count_words) {
  const Strided x(words, ndim);
  const Vector<int64_t> counts(count_words);
  int64_t shape[kMaxRank], outer = 1, bytes = stored_itemsize(typenum);
  std::copy_n(x.shape, ndim, shape);
  shape[axis] = 0;
  for (int64_t i = 0; i < counts.size; ++i)
    if (counts[i] < 0 || __builtin_add_overflow(shape[axis], counts[i], &shape[axis]))
      return nullptr;
  Array *result = sot_array_new(typenum, ndim, shape, false);
  for (int each = 0; each < ndim; ++each)
    (each < axis ? outer : bytes) *= each == axis ? 1 : shape[each];
  if (!result || bytes == 0)
    return result;
  const auto fill = [&](auto size) {
    const char *source = x.data;
    char *target = result->data;
    for (int64_t row = 0; row < outer; ++row)
      for (int64_t i = 0; i < counts.size; ++i, source += size)
        for (int64_t left = counts[i]; left > 0; --left, target += size)
          std::memcpy(target, source, size);
  };
  bytes == stored_itemsize(typenum) ? with_size(bytes, fill) : fill(bytes);
  return result;
}
SOT_EXPORT(sot_repeat);

// Continues the progression of the two elements at `first_two`, as `np.arange` does.
extern "C" void sot_progression(int64_t typenum, int64_t itemsize, const char *first_two,
                                int64_t count, char *out) {
  for (int64_t i = 0; i < std::min<int64_t>(count, 2); ++i)
    std::memcpy(out + i * itemsize, first_two + i * 8, itemsize);
  if (count > 2)
    functions_of(typenum)->fill(out, count, nullptr);
}
SOT_EXPORT(sot_progression);
