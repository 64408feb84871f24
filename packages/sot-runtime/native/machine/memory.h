// Buffers that are kept for reuse, since fresh pages cost more than most kernels. A thread that
// uses them must hold the GIL, or be confined.
#pragma once

#include <cstddef>

#include "numpy_api.h"

// The most that idle buffers may hold, apart from huge ones, which the system may take back.
constexpr size_t kPoolLimit = size_t{256} << 20;

// Aligned to 64 bytes. Null if memory runs out, or if a confined thread asks for much.
char *allocate_buffer(size_t bytes, bool zeroed = false);
// Accepts null.
void release_buffer(void *buffer);

// The capsule through which an ndarray frees or resizes one of these buffers. Borrowed; null with
// an exception set on failure.
PyObject *buffer_handler();
