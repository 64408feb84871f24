// The calling thread's floating-point status, as FE_* bits.
#pragma once

#include <cfenv>
#include <cstdint>

// Converts a mask in NumPy's numbering.
inline unsigned flags_from_numpy(unsigned mask) {
  return (mask & 1 ? FE_DIVBYZERO : 0) | (mask & 2 ? FE_OVERFLOW : 0) |
         (mask & 4 ? FE_UNDERFLOW : 0) | (mask & 8 ? FE_INVALID : 0);
}

#if defined(__x86_64__)

// Rounding and the handling of subnormals, which a worker must share with the launching thread.
using FloatMode = uint32_t;

inline FloatMode float_mode() {
  uint32_t mxcsr;
  asm volatile("stmxcsr %0" : "=m"(mxcsr) : : "memory");
  return mxcsr;
}

inline void set_float_mode(FloatMode mxcsr) {
  asm volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}

// Returns the watched flags that are set, and clears them. The C library is many times slower.
inline unsigned take_flags(unsigned watched) {
  const uint32_t mxcsr = float_mode();
  uint16_t x87; // feraiseexcept, which some of NumPy's loops call, raises overflow here
  asm volatile("fnstsw %0" : "=a"(x87) : : "memory");
  const unsigned raised = (mxcsr | x87) & watched;
  if (raised) {
    set_float_mode(mxcsr & ~watched);
    asm volatile("fnclex" : : : "memory");
  }
  return raised;
}

#else

using FloatMode = std::fenv_t;

inline FloatMode float_mode() {
  std::fenv_t environment;
  std::fegetenv(&environment);
  return environment;
}

inline void set_float_mode(const FloatMode &environment) { std::fesetenv(&environment); }

inline unsigned take_flags(unsigned watched) {
  const int raised = std::fetestexcept(watched);
  if (raised)
    std::feclearexcept(raised);
  return raised;
}

#endif
