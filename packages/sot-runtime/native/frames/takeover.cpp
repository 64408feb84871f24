// A trace function is the one place where CPython lets a running frame's stack and position be
// changed, since a debugger's "jump" does so. One is installed only until the loop comes round.
#include "takeover.h"

#include "frame_state.h"
#include "hidden.h"
#include "jit_function.h"

namespace sot {
namespace {

using interpreter::Frame;
using interpreter::SlotKind;

// Only the main thread watches.
PyObject *watched_frame, *watched_offsets, *taker;

int on_event(PyObject *, PyFrameObject *object, int event, PyObject *);

void stop_watching() {
  if (PyThreadState_Get()->c_tracefunc == on_event)
    PyEval_SetTrace(nullptr, nullptr);
  Py_CLEAR(watched_frame);
  Py_CLEAR(watched_offsets);
  Py_CLEAR(taker);
}

Ref locals_of(Frame *frame, PyCodeObject *code) {
  Ref slots = Ref::steal(PyList_New(interpreter::count_local_slots(code)));
  for (Py_ssize_t i = 0; slots && i < PyList_GET_SIZE(slots.get()); ++i) {
    PyObject *value = interpreter::local(frame, i);
    PyList_SET_ITEM(slots.get(), i, Py_NewRef(value ? value : empty_slot));
  }
  return slots;
}

// Objects must die when compiled code drops them. None is safe for CPython to find, if it has to.
void let_go_of_locals(Frame *frame, PyCodeObject *code) {
  for (int i = 0; i < interpreter::count_local_slots(code); ++i) {
    if (interpreter::slot_kind(code, i) == SlotKind::local && interpreter::local(frame, i))
      interpreter::exchange_local(frame, i, Ref::borrow(Py_None));
  }
}

// Leaves the frame on top of the stack, whatever happens. False if an exception is to be thrown.
bool hand_back(Frame *frame, PyCodeObject *code, int offset, Ref outcome) {
  PyObject *slots, *position, *error = nullptr, *handled = nullptr;
  FrameState state;
  bool is_sound = outcome &&
                  PyArg_ParseTuple(outcome.get(), "O!OO&O&", &PyList_Type, &slots, &position,
                                   optional_exception, &error, optional_exception, &handled) &&
                  read_slots(reinterpret_cast<PyObject *>(code), slots, position, state) &&
                  check_stack(state, error ? Role::thrown_into : Role::resumed) &&
                  state.empty_slot_list();
  if (is_sound) {
    state.move_locals_to(frame);
    state.move_stack_to(frame);
    if (handled)
      PyErr_SetHandledException(handled);
    if (error)
      PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
    else if (state.next->needs_bool)
      is_sound = make_top_bool(frame, state.here->offset);
    offset = error || !is_sound ? state.here->offset : state.next->restart;
  }
  interpreter::link(frame, offset);
  if (is_sound && !error)
    return true;
  strip_hidden_traceback();
  return false;
}

bool take_over(PyFrameObject *object, int offset, Ref take) {
  Ref code_object = Ref::steal(reinterpret_cast<PyObject *>(PyFrame_GetCode(object)));
  PyCodeObject *code = as_code(code_object.get());
  Frame *frame = interpreter::frame_of_marker(reinterpret_cast<PyObject *>(object));
  Ref slots = locals_of(frame, code);
  if (!slots || !interpreter::append_stack(frame, slots.get()))
    return false;
  let_go_of_locals(frame, code);
  interpreter::unlink(frame);
  PyThreadState *thread = PyThreadState_Get();
  PyThreadState_LeaveTracing(thread);
  Signals signals(Signals::held);
  ++jit_depth();
  Ref outcome = Ref::steal(PyObject_CallFunction(take.get(), "OOi", object, slots.get(), offset));
  --jit_depth();
  PyThreadState_EnterTracing(thread);
  return hand_back(frame, code, offset, std::move(outcome));
}

int on_event(PyObject *, PyFrameObject *object, int event, PyObject *) {
  if (reinterpret_cast<PyObject *>(object) != watched_frame)
    return 0;
  if (event == PyTrace_RETURN)
    stop_watching();
  if (event != PyTrace_LINE)
    return 0;
  int offset = PyFrame_GetLasti(object);
  Ref key = Ref::steal(PyLong_FromLong(offset));
  if (int found = key ? PySequence_Contains(watched_offsets, key.get()) : -1; found <= 0)
    return found;
  Ref take = Ref::borrow(taker);
  stop_watching();
  // Compiled code is never entered in the middle of a handler.
  Ref handled = Ref::steal(PyErr_GetHandledException());
  if (handled && handled.get() != Py_None)
    return 0;
  return take_over(object, offset, std::move(take)) ? 0 : -1;
}

PyObject *watch(PyObject *, PyObject *args) {
  PyObject *frame, *offsets, *take;
  if (!PyArg_ParseTuple(args, "O!OO:watch", &PyFrame_Type, &frame, &offsets, &take))
    return nullptr;
  stop_watching();
  if (interpreter::supported && !interpreter::is_tracing()) {
    watched_frame = Py_NewRef(frame);
    watched_offsets = Py_NewRef(offsets);
    taker = Py_NewRef(take);
    PyEval_SetTrace(on_event, nullptr);
  }
  Py_RETURN_NONE;
}

PyObject *unwatch(PyObject *, PyObject *) {
  stop_watching();
  Py_RETURN_NONE;
}

PyObject *peek(PyObject *, PyObject *object) {
  if (!PyFrame_Check(object))
    return PyErr_Format(PyExc_TypeError, "peek needs a frame, not %s", Py_TYPE(object)->tp_name);
  PyCodeObject *code = PyFrame_GetCode(reinterpret_cast<PyFrameObject *>(object));
  Ref owned = Ref::steal(reinterpret_cast<PyObject *>(code));
  Frame *frame = interpreter::frame_of_marker(object);
  Ref slots = locals_of(frame, code);
  return slots ? PyTuple_Pack(2, interpreter::function_of(frame), slots.get()) : nullptr;
}

PyMethodDef functions[] = {
    {"watch", watch, METH_VARARGS, "Take a frame over when it reaches one of the offsets."},
    {"unwatch", unwatch, METH_NOARGS, "Give up waiting for that."},
    {"peek", peek, METH_O, "The function and the locals of a running frame."},
    {}};

} // namespace

bool add_takeover_functions(PyObject *module) {
  return PyModule_AddFunctions(module, functions) == 0;
}

} // namespace sot
