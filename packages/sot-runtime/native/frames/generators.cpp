#include "generators.h"

#include "frame_state.h"
#include "hidden.h"

namespace sot {
namespace {

using interpreter::Frame;

PyObject *new_generator(PyObject *, PyObject *args) {
  PyObject *code, *globals;
  if (!PyArg_ParseTuple(args, "O!O!:new_generator", &PyCode_Type, &code, &PyDict_Type, &globals))
    return nullptr;
  if ((as_code(code)->co_flags & suspendable) != CO_GENERATOR)
    return PyErr_Format(PyExc_ValueError, "%U is not a generator", as_code(code)->co_qualname);
  return call_blank(code, globals);
}

// The frame of a generator that has not started, and the state that it is to be given.
Frame *read_generator(PyObject *generator, PyObject *slots, PyObject *offset, FrameState &state) {
  Ref code = Ref::steal(PyObject_GetAttrString(generator, "gi_code"));
  if (!code || !read_slots(code.get(), slots, offset, state))
    return nullptr;
  Frame *frame = interpreter::unstarted_frame(generator);
  if (!frame)
    malformed("%R has already started", generator);
  return frame;
}

// If the generator has yet to run its body, gives it the stack that the prologue leaves. That is
// empty, except that from 3.15 a generator expression has its argument there, and an empty slot.
bool pass_prologue(FrameState &state, PyObject *offset) {
  PyCodeObject *code = as_code(state.code.get());
  if (PyLong_AsLong(offset) > interpreter::body_offset(code))
    return false;
  state.slots.resize(interpreter::count_local_slots(code));
  if (state.here->depth > 0) {
    state.slots.push_back(Ref::borrow(state.slots.front().get()));
    state.slots.emplace_back();
  }
  return true;
}

PyObject *suspend(PyObject *, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"generator", "slots", "offset", "handled", nullptr};
  PyObject *generator, *slots, *offset, *handled = nullptr;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!O|O&:suspend", const_cast<char **>(names),
                                   &PyGen_Type, &generator, &PyList_Type, &slots, &offset,
                                   optional_exception, &handled))
    return nullptr;
  FrameState state;
  Frame *frame = read_generator(generator, slots, offset, state);
  if (!frame)
    return nullptr;
  bool started = !pass_prologue(state, offset);
  if (!check_stack(state, started ? Role::suspended : Role::resumed) || !state.empty_slot_list())
    return nullptr;
  state.move_locals_to(frame);
  state.move_stack_to(frame);
  if (started)
    interpreter::suspend_at(generator, state.here->offset, state.here->delegates);
  interpreter::set_handled(generator, handled);
  Py_RETURN_NONE;
}

PyObject *run_generator(PyObject *, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"generator", "slots", "offset", "error", "handled", nullptr};
  PyObject *generator, *slots, *offset, *handled = nullptr;
  struct Start {
    FrameState state;
    PyObject *error = nullptr;
  } start;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!O|O&O&:run_generator",
                                   const_cast<char **>(names), &PyGen_Type, &generator,
                                   &PyList_Type, &slots, &offset, optional_exception, &start.error,
                                   optional_exception, &handled))
    return nullptr;
  VisibleStack visible;
  FrameState &state = start.state;
  if (!read_generator(generator, slots, offset, state))
    return nullptr;
  state.globals = Ref::steal(PyDict_New());
  if (!state.globals || !state.instrument())
    return nullptr;
  pass_prologue(state, offset);
  if (!check_stack(state, start.error ? Role::thrown_into : Role::resumed) ||
      !state.empty_slot_list())
    return nullptr;
  interpreter::set_handled(generator, handled);
  auto fill_and_run = [](Frame *frame, void *context) {
    auto &[state, error] = *static_cast<Start *>(context);
    state.move_locals_to(frame);
    state.move_stack_to(frame);
    return carry_on(frame, state, error);
  };
  return interpreter::intercept_send(generator, fill_and_run, &start);
}

PyMethodDef functions[] = {
    {"new_generator", new_generator, METH_VARARGS, "Make a generator, to be filled later."},
    {"suspend", method(suspend), METH_VARARGS | METH_KEYWORDS,
     "Fill a new generator, as suspended at a yield or as not yet started."},
    {"run_generator", method(run_generator), METH_VARARGS | METH_KEYWORDS,
     "Fill a new generator, and run it from an instruction to its next yield."},
    {}};

} // namespace

bool add_generator_functions(PyObject *module) {
  return PyModule_AddFunctions(module, functions) == 0;
}

} // namespace sot
