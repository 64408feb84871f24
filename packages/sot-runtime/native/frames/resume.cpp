#include "resume.h"

#include <algorithm>

#include "hidden.h"
#include "stack_map.h"

namespace sot {
namespace {

using interpreter::Frame;
using interpreter::SlotKind;

constexpr Py_ssize_t max_frames = 512; // each takes C stack while its callee runs
constexpr int suspendable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;

// What becomes of a frame decides what its stack must hold.
enum class Role { shown, resumed, thrown_into, caller };

struct FrameState {
  Ref code, globals, slot_list;
  std::vector<Ref> slots; // the locals, then the stack
  int offset = 0;
  int restart = 0; // where it carries on if there is no exception
  bool discard = false;
};

template <typename... Args> bool malformed(const char *format, Args... args) {
  PyErr_Format(PyExc_ValueError, format, args...);
  return false;
}

const StackShape *read_offset(PyCodeObject *code, PyObject *offset) {
  if (!PyLong_Check(offset)) {
    malformed("an offset in %U must be an int, not %R", code->co_qualname, offset);
    return nullptr;
  }
  return stack_shape_at(code, PyNumber_AsSsize_t(offset, nullptr));
}

bool check_locals(PyCodeObject *code, const std::vector<Ref> &slots) {
  int n_locals = interpreter::count_local_slots(code);
  auto n_slots = static_cast<Py_ssize_t>(slots.size());
  if (n_slots < n_locals || n_slots > n_locals + code->co_stacksize)
    return malformed("%U has %d locals and room for %d stack entries, but got %zd slots",
                     code->co_qualname, n_locals, code->co_stacksize, n_slots);
  for (int i = 0; i < n_locals; ++i) {
    bool is_cell = slots[i] && PyCell_Check(slots[i].get());
    if (!is_cell && interpreter::slot_kind(code, i) != SlotKind::local)
      return malformed("the slot of %R in %U must hold a cell", interpreter::slot_name(code, i),
                       code->co_qualname);
  }
  return true;
}

// Checks the bottom `count` stack entries.
bool check_entries(PyCodeObject *code, const Ref *stack, int count, const StackShape &shape) {
  for (int entry = 0; entry < count; ++entry) {
    if (!stack[entry] && !shape.may_be_empty(entry))
      return malformed("stack entry %d of %U cannot be NULL at offset %d", entry, code->co_qualname,
                       shape.offset);
  }
  return true;
}

bool check_stack(FrameState &state, Role role, const StackShape &here, PyObject *next_offset) {
  PyCodeObject *code = as_code(state.code.get());
  if (code->co_flags & suspendable)
    return malformed("%U is a generator or coroutine, which cannot be resumed", code->co_qualname);
  int n_locals = interpreter::count_local_slots(code);
  const Ref *stack = state.slots.data() + n_locals;
  int depth = static_cast<int>(state.slots.size()) - n_locals;

  if (role != Role::resumed) {
    if (depth < here.handler_depth)
      return malformed("the handler at offset %d of %U needs %d stack entries, but got %d",
                       here.offset, code->co_qualname, here.handler_depth, depth);
    if (!check_entries(code, stack, here.handler_depth, here))
      return false;
  }
  if (role == Role::thrown_into)
    return true;

  const StackShape *next = role == Role::caller ? read_offset(code, next_offset) : &here;
  if (!next)
    return false;
  int pushed = role == Role::caller && !state.discard;
  if (depth + pushed != next->depth)
    return malformed("%U has %d stack entries at offset %d, but got %d", code->co_qualname,
                     next->depth, next->offset, depth + pushed);
  state.restart = next->restart;
  return check_entries(code, stack, depth, *next);
}

bool read_frame(PyObject *frame, Role role, FrameState &state) {
  if (!PyTuple_Check(frame) || PyTuple_GET_SIZE(frame) != 6)
    return malformed("a frame is a tuple (code, globals, slots, offset, next_offset, discard)%s",
                     "");
  auto field = [frame](int index) { return PyTuple_GET_ITEM(frame, index); };
  if (!PyCode_Check(field(0)) || !PyDict_Check(field(1)) || !PyList_Check(field(2)))
    return malformed("a frame starts with a code object, a dict and a list, not %s, %s and %s",
                     Py_TYPE(field(0))->tp_name, Py_TYPE(field(1))->tp_name,
                     Py_TYPE(field(2))->tp_name);
  PyCodeObject *code = as_code(field(0));
  if (!(code->co_flags & CO_OPTIMIZED))
    return malformed("%U is not the code of a function", code->co_qualname);
  const StackShape *here = read_offset(code, field(3));
  int discard = here ? PyObject_IsTrue(field(5)) : -1;
  if (discard < 0)
    return false;

  state.code = Ref::borrow(field(0));
  state.globals = Ref::borrow(field(1));
  state.slot_list = Ref::borrow(field(2));
  state.offset = here->offset;
  state.discard = discard;
  state.slots.reserve(PyList_GET_SIZE(field(2)));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(field(2)); ++i) {
    PyObject *value = PyList_GET_ITEM(field(2), i);
    state.slots.push_back(Ref::borrow(value == empty_slot ? nullptr : value));
  }
  return check_locals(code, state.slots) &&
         (role == Role::shown || check_stack(state, role, *here, field(4)));
}

bool read_frames(PyObject *sequence, Role innermost, std::vector<FrameState> &states) {
  Ref frames = Ref::steal(PySequence_Tuple(sequence));
  if (!frames)
    return false;
  Py_ssize_t count = PyTuple_GET_SIZE(frames.get());
  if (count < 1 || count > max_frames)
    return malformed("expected 1 to %zd frames, but got %zd", max_frames, count);
  states.resize(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    Role role = innermost == Role::shown || i == count - 1 ? innermost : Role::caller;
    if (!read_frame(PyTuple_GET_ITEM(frames.get(), i), role, states[i]))
      return false;
  }
  return true;
}

// A function of the frame's code, for CPython to make the frame from.
Ref make_function(const FrameState &state) {
  PyCodeObject *code = as_code(state.code.get());
  Ref function = Ref::steal(PyFunction_New(state.code.get(), state.globals.get()));
  int n_free = code->co_nfreevars, first_free = interpreter::count_local_slots(code) - n_free;
  if (!function || n_free == 0)
    return function;
  Ref closure = Ref::steal(PyTuple_New(n_free));
  if (!closure)
    return Ref();
  for (int i = 0; i < n_free; ++i)
    PyTuple_SET_ITEM(closure.get(), i, Py_NewRef(state.slots[first_free + i].get()));
  return PyFunction_SetClosure(function.get(), closure.get()) == 0 ? std::move(function) : Ref();
}

// Gives `body` a real frame that has taken over the state's locals. CPython frees it afterwards,
// or hands it to a frame object that outlives it.
template <typename Body> PyObject *with_frame(FrameState &state, Body body) {
  PyCodeObject *code = as_code(state.code.get());
  Ref function = make_function(state);
  if (!function)
    return nullptr;
  Ref keywords = Ref::steal(PyTuple_New(code->co_kwonlyargcount));
  if (!keywords)
    return nullptr;
  for (int i = 0; i < code->co_kwonlyargcount; ++i)
    PyTuple_SET_ITEM(keywords.get(), i,
                     Py_NewRef(interpreter::slot_name(code, code->co_argcount + i)));
  int n_parameters = code->co_argcount + code->co_kwonlyargcount;
  Scratch<16> placeholders(n_parameters);
  std::fill_n(placeholders.data(), n_parameters, Py_None);

  auto fill_and_run = [&](Frame *frame) {
    for (int i = 0, n_locals = interpreter::count_local_slots(code); i < n_locals; ++i)
      interpreter::exchange_local(frame, i, std::move(state.slots[i]));
    return body(frame);
  };
  auto enter = [](Frame *frame, void *context) {
    return (*static_cast<decltype(fill_and_run) *>(context))(frame);
  };
  return interpreter::intercept(function.get(), placeholders.data(), code->co_argcount,
                                keywords.get(), enter, &fill_and_run);
}

// Runs `callee` with `frame` as its caller, which counts towards the recursion limit.
template <typename Callee> PyObject *under(Frame *frame, int offset, Callee callee) {
  if (Py_EnterRecursiveCall(""))
    return nullptr;
  interpreter::link(frame, offset);
  PyObject *result = callee();
  interpreter::set_top_frame(interpreter::caller_of(frame));
  Py_LeaveRecursiveCall();
  return result;
}

PyObject *finish(FrameState *state, FrameState *innermost, PyObject *error) {
  return with_frame(*state, [=](Frame *frame) {
    size_t n_locals = interpreter::count_local_slots(as_code(state->code.get()));
    for (size_t i = n_locals; i < state->slots.size(); ++i)
      interpreter::push(frame, std::move(state->slots[i]));
    if (state != innermost) {
      Ref result = Ref::steal(
          under(frame, state->offset, [=] { return finish(state + 1, innermost, error); }));
      if (!result)
        return interpreter::throw_at(frame, state->offset);
      if (!state->discard)
        interpreter::push(frame, std::move(result));
    } else if (error) {
      // Not PyErr_SetObject: the error was raised before, and has its context already.
      PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
      strip_hidden_traceback();
      return interpreter::throw_at(frame, state->offset);
    }
    return interpreter::run_from(frame, state->restart);
  });
}

PyObject *call_inside(FrameState *state, FrameState *innermost, PyObject *callee, PyObject *args,
                      PyObject *kwargs) {
  return with_frame(*state, [=](Frame *frame) {
    return under(frame, state->offset, [=] {
      return state == innermost ? PyObject_Call(callee, args, kwargs)
                                : call_inside(state + 1, innermost, callee, args, kwargs);
    });
  });
}

PyObject *resume(PyObject *, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"frames", "error", nullptr};
  PyObject *frames, *error = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|O:resume", const_cast<char **>(names), &frames,
                                   &error))
    return nullptr;
  if (error == Py_None)
    error = nullptr;
  else if (!PyExceptionInstance_Check(error))
    return PyErr_Format(PyExc_TypeError, "error must be an exception, not %R", error);

  VisibleStack visible;
  std::vector<FrameState> states;
  if (!read_frames(frames, error ? Role::thrown_into : Role::resumed, states))
    return nullptr;
  for (FrameState &state : states) {
    if (PyList_SetSlice(state.slot_list.get(), 0, PY_SSIZE_T_MAX, nullptr) < 0)
      return nullptr;
  }
  return finish(&states.front(), &states.back(), error);
}

PyObject *call_under(PyObject *, PyObject *arguments) {
  PyObject *frames, *callee, *args, *kwargs;
  if (!PyArg_ParseTuple(arguments, "OOO!O!:call_under", &frames, &callee, &PyTuple_Type, &args,
                        &PyDict_Type, &kwargs))
    return nullptr;
  VisibleStack visible;
  std::vector<FrameState> states;
  if (!read_frames(frames, Role::shown, states))
    return nullptr;
  return call_inside(&states.front(), &states.back(), callee, args,
                     PyDict_GET_SIZE(kwargs) ? kwargs : nullptr);
}

PyMethodDef functions[] = {
    {"resume", method(resume), METH_VARARGS | METH_KEYWORDS,
     "Finish the frames in CPython, and give the result of the outermost."},
    {"call_under", call_under, METH_VARARGS, "Make one call, with the frames as its callers."},
    {}};

} // namespace

bool add_resume_functions(PyObject *module) {
  return PyModule_AddFunctions(module, functions) == 0;
}

} // namespace sot
