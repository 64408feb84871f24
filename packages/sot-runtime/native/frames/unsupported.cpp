// interpreter.h for a CPython that has no adapter. Whatever needs a frame first decodes its code
// or intercepts a call, and both raise here, so the functions that take a frame are never reached.
#include "interpreter.h"

#if !SOT_SUPPORTED

namespace sot::interpreter {
namespace {

PyObject *refuse() {
  PyErr_SetString(PyExc_NotImplementedError, "SOT cannot compile on Python " PY_VERSION);
  return nullptr;
}

[[noreturn]] void unreachable() { Py_FatalError("a frame was built on an unsupported Python"); }

} // namespace

bool decode(PyCodeObject *, std::vector<Instruction> &) { return refuse() != nullptr; }

PyObject *intercept(PyObject *, PyObject *const *, size_t, PyObject *, FrameBody, void *) {
  return refuse();
}

bool reserve_attachment(freefunc) { return true; }
void *attachment(PyCodeObject *) { return nullptr; }
bool is_tracing() { return false; }
Frame *top_frame() { return nullptr; }
void set_top_frame(Frame *) {}
bool hold_signals(bool) { return false; }
void allow_c_recursion(int) {}
StackLimits exchange_limits(StackLimits) { return {}; }

const uint8_t *attention_flag() {
  static const uint8_t never = 0;
  return &never;
}

int count_local_slots(PyCodeObject *) { unreachable(); }
SlotKind slot_kind(PyCodeObject *, int) { unreachable(); }
PyObject *slot_name(PyCodeObject *, int) { unreachable(); }
int body_offset(PyCodeObject *) { unreachable(); }
bool attach(PyCodeObject *, void *) { unreachable(); }
Frame *caller_of(Frame *) { unreachable(); }
PyObject *globals_of(Frame *) { unreachable(); }
Ref exchange_local(Frame *, int, Ref) { unreachable(); }
PyObject *function_of(Frame *) { unreachable(); }
bool append_stack(Frame *, PyObject *) { unreachable(); }
void clear_stack(Frame *) { unreachable(); }
Frame *unstarted_frame(PyObject *) { unreachable(); }
void suspend_at(PyObject *, int, bool) { unreachable(); }
void set_handled(PyObject *, PyObject *) { unreachable(); }
PyObject *intercept_send(PyObject *, FrameBody, void *) { unreachable(); }
void push(Frame *, Ref) { unreachable(); }
void link(Frame *, int) { unreachable(); }
PyObject *run_from(Frame *, int) { unreachable(); }
PyObject *throw_at(Frame *, int) { unreachable(); }
Ref new_marker(PyCodeObject *, PyObject *, int) { unreachable(); }
int handler_lag() { unreachable(); }
bool is_instrumented(PyCodeObject *) { unreachable(); }
PyObject *instrument(Frame *, void *) { unreachable(); }
bool was_cleared(Frame *) { unreachable(); }
PyObject *local(Frame *, int) { unreachable(); }
Ref pop(Frame *) { unreachable(); }
void unlink(Frame *) { unreachable(); }
Frame *frame_of_marker(PyObject *) { unreachable(); }
void link_marker(PyObject *) { unreachable(); }
bool unlink_marker(PyObject *) { unreachable(); }
bool attend() { unreachable(); }

} // namespace sot::interpreter

#endif
