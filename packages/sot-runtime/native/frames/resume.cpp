#include "resume.h"

#include "frame_state.h"
#include "hidden.h"

namespace sot {
namespace {

using interpreter::Frame;

// Gives the frames a handled exception of their own, as a generator has. When they set it to None
// the thread's shows through again, and nothing that they do can change that one.
class Handling {
public:
  explicit Handling(PyObject *handled) : thread_(PyThreadState_Get()) {
    item_.exc_value = Py_XNewRef(handled);
    item_.previous_item = std::exchange(thread_->exc_info, &item_);
  }
  Handling(const Handling &) = delete;
  ~Handling() {
    thread_->exc_info = item_.previous_item;
    Py_XDECREF(item_.exc_value);
  }

private:
  PyThreadState *thread_;
  _PyErr_StackItem item_;
};

// Gives `body` a real frame that has taken over the state's locals. CPython frees it afterwards,
// or hands it to a frame object that outlives it.
template <typename Body> PyObject *with_frame(FrameState &state, Body body) {
  auto fill_and_run = [&](Frame *frame) {
    state.move_locals_to(frame);
    return body(frame);
  };
  auto enter = [](Frame *frame, void *context) {
    return (*static_cast<decltype(fill_and_run) *>(context))(frame);
  };
  if (!state.instrument())
    return nullptr;
  return call_blank(state.code.get(), state.globals.get(), enter, &fill_and_run);
}

// Runs `callee` with `frame` as its caller, which counts towards the recursion limit.
template <typename Callee> PyObject *under(Frame *frame, int offset, Callee callee) {
  if (Py_EnterRecursiveCall(""))
    return nullptr;
  interpreter::link(frame, offset);
  PyObject *result = callee();
  interpreter::unlink(frame);
  Py_LeaveRecursiveCall();
  return result;
}

PyObject *finish(FrameState *state, FrameState *innermost, PyObject *error) {
  return with_frame(*state, [=](Frame *frame) {
    state->move_stack_to(frame);
    if (state == innermost)
      return carry_on(frame, *state, error);
    Ref result = Ref::steal(
        under(frame, state->here->offset, [=] { return finish(state + 1, innermost, error); }));
    if (!result)
      return interpreter::throw_at(frame, state->here->throw_offset);
    if (state->delivery != Delivery::drop)
      interpreter::push(frame, std::move(result));
    if (state->delivery == Delivery::push_with_null)
      interpreter::push(frame, Ref());
    result = Ref();
    return carry_on(frame, *state, nullptr);
  });
}

PyObject *call_inside(FrameState *state, FrameState *innermost, PyObject *callee, PyObject *args,
                      PyObject *kwargs) {
  Ref marker = interpreter::new_marker(as_code(state->code.get()), state->globals.get(),
                                       state->here->offset);
  if (!marker || Py_EnterRecursiveCall(""))
    return nullptr;
  Frame *frame = interpreter::frame_of_marker(marker.get());
  state->move_locals_to(frame);
  interpreter::link_marker(marker.get());
  PyObject *result = state == innermost ? PyObject_Call(callee, args, kwargs)
                                        : call_inside(state + 1, innermost, callee, args, kwargs);
  interpreter::unlink_marker(marker.get());
  Py_LeaveRecursiveCall();
  state->write_back_locals(frame);
  return result;
}

PyObject *resume(PyObject *, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"frames", "error", "handled", nullptr};
  PyObject *frames, *error = nullptr, *handled = nullptr;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O&O&:resume", const_cast<char **>(names),
                                   &frames, optional_exception, &error, optional_exception,
                                   &handled))
    return nullptr;
  VisibleStack visible;
  std::vector<FrameState> states;
  if (!read_frames(frames, error ? Role::thrown_into : Role::resumed, states))
    return nullptr;
  for (FrameState &state : states) {
    if (!state.empty_slot_list())
      return nullptr;
  }
  Handling handling(handled);
  return finish(&states.front(), &states.back(), error);
}

PyObject *call_under(PyObject *, PyObject *arguments, PyObject *keywords) {
  static const char *names[] = {"", "", "", "", "handled", nullptr};
  PyObject *frames, *callee, *args, *kwargs, *handled = nullptr;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOO!O!|O&:call_under",
                                   const_cast<char **>(names), &frames, &callee, &PyTuple_Type,
                                   &args, &PyDict_Type, &kwargs, optional_exception, &handled))
    return nullptr;
  VisibleStack visible;
  std::vector<FrameState> states;
  if (!read_frames(frames, Role::shown, states))
    return nullptr;
  Handling handling(handled);
  return call_inside(&states.front(), &states.back(), callee, args,
                     PyDict_GET_SIZE(kwargs) ? kwargs : nullptr);
}

PyMethodDef functions[] = {{"resume", method(resume), METH_VARARGS | METH_KEYWORDS,
                            "Finish the frames in CPython, and give the result of the outermost."},
                           {"call_under", method(call_under), METH_VARARGS | METH_KEYWORDS,
                            "Make one call, with the frames as its callers."},
                           {}};

} // namespace

bool add_resume_functions(PyObject *module) {
  return PyModule_AddFunctions(module, functions) == 0;
}

} // namespace sot
