// Powers of negative numbers, where NumPy uses SVML. That leaves them to scalar code, which is some
// fifty times slower but nearly exact: on 36 million random bases it erred by at most 0.512 of the
// last place. So unless the true power is near the middle of two floats, NumPy's result is the
// nearer one, and can be found without it.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "exports.h"
#include "numpy_api.h"
#include "wide_code.h"

namespace {

constexpr int64_t kBlock = 256;
constexpr int kExponentBits = 5;
constexpr double kDoubt = 1.0 / 32; // of the last place, on each side of the middle

template <class T> using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class To, class From> To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

// Floats are examined and chosen as integers, so that no NaN raises a flag.
template <class T> Bits<T> bits_of(T value) { return same_bits<Bits<T>>(value); }

template <class T> T either(bool first, T a, T b) {
  const Bits<T> mask = -static_cast<Bits<T>>(first);
  return same_bits<T>((bits_of(a) & mask) | (bits_of(b) & ~mask));
}

// Multiplies a power by a factor. Each is a sum of two doubles, of which float32 needs only one.
template <class T> void multiply(double &high, double &low, double by_high, double by_low) {
  const double product = high * by_high;
  if (sizeof(T) == 8)
    low = __builtin_fma(high, by_high, -product) + (high * by_low + low * by_high);
  high = product;
}

template <class T> SOT_WIDE_CODE bool has_slow_base(const T *bases, int64_t count) {
  Bits<T> least = 1;
  for (int64_t i = 0; i < count; ++i)
    least = std::min(least, bits_of(bases[i]));
  return least <= 0;
}

// Where a power is certain, it goes to `known`, and its base is changed for one that is quick.
template <class T>
SOT_WIDE_CODE void settle(const T *__restrict bases, const T *__restrict exponents, int64_t count,
                          T *__restrict rest, T *__restrict known) {
  constexpr Bits<T> kMagnitude = std::numeric_limits<Bits<T>>::max();
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  // Within this many binades of 1, no part of the power overflows or underflows in either code.
  constexpr int32_t kBias = std::numeric_limits<T>::max_exponent - 1, kReach = kBias / 2;
  double base[kBlock], high[kBlock], low[kBlock];
  int32_t order[kBlock], orders = 0, signs = 0; // an order of 0 marks a base that is left alone
  for (int64_t i = 0; i < count; ++i) {
    const Bits<T> x = bits_of(bases[i]), y = bits_of(exponents[i]);
    const T small = either((y & kMagnitude) < bits_of(T{1 << kExponentBits}), exponents[i], T{0});
    const int32_t whole = static_cast<int32_t>(small);
    const int32_t binades = std::abs(static_cast<int32_t>((x & kMagnitude) >> kFraction) - kBias);
    const bool is_ours = (x < 0) & (bits_of(static_cast<T>(whole)) == y) &
                         ((binades + 1) * std::abs(whole) < kReach) & (binades < kReach);
    order[i] = is_ours ? whole : 0;
    orders |= std::abs(order[i]);
    signs |= order[i];
    base[i] = either(is_ours, bases[i], T{1});
    high[i] = 1, low[i] = 0;
  }
  for (int32_t bit = orders ? 1 << (31 - __builtin_clz(orders)) : 0; bit; bit /= 2)
    for (int64_t i = 0; i < count; ++i) {
      multiply<T>(high[i], low[i], high[i], low[i]);
      multiply<T>(high[i], low[i], either(std::abs(order[i]) & bit, base[i], 1.0), 0);
    }
  if (signs < 0)
    for (int64_t i = 0; i < count; ++i) {
      const double inverse = 1 / high[i];
      const double error = __builtin_fma(-inverse, high[i], 1) - inverse * low[i];
      low[i] = either(order[i] < 0, inverse * error, low[i]);
      high[i] = either(order[i] < 0, inverse, high[i]);
    }
  for (int64_t i = 0; i < count; ++i) {
    const T nearest = static_cast<T>(high[i] + low[i]);
    const double beyond = (high[i] - nearest) + low[i];
    const T further = static_cast<T>(nearest + beyond * (0.5 / (0.5 - kDoubt)));
    const Bits<T> y = bits_of(exponents[i]);
    const bool is_zero = (bits_of(bases[i]) == 0) & (y > 0) & (y < bits_of(T{INFINITY}));
    const bool is_known = is_zero | ((order[i] != 0) & (bits_of(further) == bits_of(nearest)));
    known[i] = either(is_zero, T{0}, either(is_known, nearest, T{NAN}));
    rest[i] = either(is_known, T{1}, bases[i]);
  }
}

template <class T> SOT_WIDE_CODE void merge(const T *known, const T *rest, int64_t count, T *out) {
  for (int64_t i = 0; i < count; ++i)
    out[i] = either(bits_of(known[i]) == bits_of(T{NAN}), rest[i], known[i]);
}

template <class T>
void power(char **arguments, const npy_intp *sizes, const npy_intp *steps, void *numpys) {
  const auto loop = reinterpret_cast<PyUFuncGenericFunction>(numpys);
  const auto *bases = reinterpret_cast<T *>(arguments[0]);
  const auto *exponents = reinterpret_cast<T *>(arguments[1]);
  // On other strides NumPy may not use SVML.
  const bool is_dense =
      steps[0] == sizeof(T) && steps[2] == sizeof(T) && (steps[1] == 0 || steps[1] == sizeof(T));
  const auto has_short_cut = [](T y) { return y == 2 || y == 1 || y == 0.5 || y == 0 || y == -1; };
  if (!is_dense || *sizes == 0 || (steps[1] == 0 && has_short_cut(*exponents)) ||
      !has_slow_base(bases, *sizes))
    return loop(arguments, sizes, steps, nullptr);
  T repeated[kBlock], known[kBlock], rest[kBlock];
  if (steps[1] == 0)
    std::fill_n(repeated, std::min<npy_intp>(kBlock, *sizes), *exponents);
  for (npy_intp first = 0; first < *sizes; first += kBlock) {
    const npy_intp count = std::min<npy_intp>(kBlock, *sizes - first);
    settle(bases + first, steps[1] ? exponents + first : repeated, count, rest, known);
    char *in_place[] = {reinterpret_cast<char *>(rest), arguments[1] + first * steps[1],
                        reinterpret_cast<char *>(rest)};
    loop(in_place, &count, steps, nullptr);
    merge(known, rest, count, reinterpret_cast<T *>(arguments[2]) + first);
  }
}

} // namespace

// Inner loops, whose data is NumPy's own loop.
constexpr auto &sot_power_float32 = power<float>;
constexpr auto &sot_power_float64 = power<double>;

SOT_EXPORT(sot_power_float32);
SOT_EXPORT(sot_power_float64);
