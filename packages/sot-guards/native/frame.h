// Where expressions find their variables.
#pragma once

#include "part.h"

namespace sot {

// Borrowed throughout. What a kind of frame lacks is null.
struct Frame {
  PyObject *const *slots = nullptr;
  size_t n_slots = 0;
  PyObject *live = nullptr; // a frame object, whose locals are read afresh each time
  PyObject *locals = nullptr, *globals = nullptr, *builtins = nullptr;

  // New references, or null with NameError or the mapping's own exception.
  PyObject *local(PyObject *name) const;
  PyObject *global(PyObject *name) const;
};

struct FrameProxy : Part {
  Frame frame;
};

inline const Frame &frame_of(nb::handle proxy) {
  return unwrap<FrameProxy>(proxy, "the frame").frame;
}

void bind_frame(nb::module_ &module);

} // namespace sot
