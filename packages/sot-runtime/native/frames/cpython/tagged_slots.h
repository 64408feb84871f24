// From 3.14, a frame's slots are tagged references, and the top of its stack is a pointer.
#pragma once

#include "base.h"

#include <internal/pycore_interpframe.h>

namespace sot::interpreter::version {

inline PyObject *borrow(_PyStackRef slot) {
  return PyStackRef_IsNull(slot) ? nullptr : PyStackRef_AsPyObjectBorrow(slot);
}
inline PyObject *from_slot(_PyStackRef slot) {
  bool is_object = !PyStackRef_IsNull(slot) && !PyStackRef_IsTaggedInt(slot);
  return is_object ? PyStackRef_AsPyObjectSteal(slot) : nullptr;
}
inline _PyStackRef to_slot(PyObject *object) {
  return object ? PyStackRef_FromPyObjectSteal(object) : PyStackRef_NULL;
}
inline Py_ssize_t index_in(_PyStackRef slot) {
  return PyStackRef_IsTaggedInt(slot) ? PyStackRef_UntagInt(slot) : -1;
}
inline int slots_in_use(Frame *frame) { return frame->stackpointer - frame->localsplus; }
inline void use_slots(Frame *frame, int count) { frame->stackpointer = frame->localsplus + count; }

} // namespace sot::interpreter::version
