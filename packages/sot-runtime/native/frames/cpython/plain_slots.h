// Up to 3.13, a frame's slots are object pointers, and the top of its stack is an index.
#pragma once

#include "base.h"

namespace sot::interpreter::version {

inline PyObject *borrow(PyObject *slot) { return slot; }
inline PyObject *from_slot(PyObject *slot) { return slot; }
inline PyObject *to_slot(PyObject *object) { return object; }
inline Py_ssize_t index_in(PyObject *) { return -1; }
inline int slots_in_use(Frame *frame) { return frame->stacktop; }
inline void use_slots(Frame *frame, int count) { frame->stacktop = count; }

} // namespace sot::interpreter::version
