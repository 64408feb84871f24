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

bool is_in_prologue(const FrameState &state, PyObject *offset) {
  return PyLong_AsLong(offset) < state.here->offset;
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
  bool started = !is_in_prologue(state, offset);
  if (!check_stack(state, started ? Role::suspended : Role::resumed) || !state.empty_slot_list())
    return nullptr;
  state.move_locals_to(frame);
  state.move_stack_to(frame);
  if (started)
    interpreter::suspend_at(generator, state.here->offset);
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
  if (is_in_prologue(state, offset)) // which only drops the first value sent in
    state.slots.resize(interpreter::count_local_slots(as_code(state.code.get())) +
                       std::min<size_t>(state.here->depth, state.depth()));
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
