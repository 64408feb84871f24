// Hashes and signatures of plain values.
#pragma once

#include "part.h"

namespace sot {

// The size of a number that is stored whole right after its object's header, or 0.
size_t inline_number_size(PyObject *value);
inline const char *inline_number(PyObject *value) { return reinterpret_cast<char *>(value + 1); }

inline uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t product = (a ^ b) * 0x9E3779B97F4A7C15u;
  return product ^ (product >> 32);
}

// A hash that is equal for values that match one snapshot. Runs no user code and never fails.
uint64_t value_key(PyObject *value);

// Signs a key or an operand by value if it is immutable through and through, else by identity.
void sign_plain_value(Signature &signature, PyObject *value);

} // namespace sot
