// What every adapter starts from. An adapter gives interpreter.cpp the few facts in which the
// versions differ, and shares those that its neighbours have too.
#pragma once

#include <frameobject.h>
#include <opcode.h>

// C11's <stdatomic.h> is not C++17. The headers' other definitions have the same layout.
#undef HAVE_STD_ATOMIC
#include <internal/pycore_code.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#include "../interpreter.h"

namespace sot::interpreter::version {

template <typename Word> const uint8_t *low_byte(const Word &word) {
  return reinterpret_cast<const uint8_t *>(&word) + (PY_LITTLE_ENDIAN ? 0 : sizeof word - 1);
}

} // namespace sot::interpreter::version
