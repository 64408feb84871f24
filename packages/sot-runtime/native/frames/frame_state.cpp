#include "frame_state.h"

#include <algorithm>

#include "hidden.h"

namespace sot {
namespace {

using interpreter::Frame;
using interpreter::SlotKind;

constexpr Py_ssize_t max_frames = 512; // each takes C stack while its callee runs

const StackShape *read_offset(PyCodeObject *code, PyObject *offset) {
  if (!PyLong_Check(offset)) {
    malformed("an offset in %U must be an int, not %R", code->co_qualname, offset);
    return nullptr;
  }
  return stack_shape_at(code, PyNumber_AsSsize_t(offset, nullptr));
}

bool check_locals(PyCodeObject *code, const std::vector<Ref> &slots, bool bare_cells) {
  int n_locals = interpreter::count_local_slots(code);
  auto n_slots = static_cast<Py_ssize_t>(slots.size());
  if (n_slots < n_locals || n_slots > n_locals + code->co_stacksize)
    return malformed("%U has %d locals and room for %d stack entries, but got %zd slots",
                     code->co_qualname, n_locals, code->co_stacksize, n_slots);
  for (int i = 0; i < n_locals; ++i) {
    bool is_cell = slots[i] && PyCell_Check(slots[i].get());
    SlotKind kind = interpreter::slot_kind(code, i);
    if (!is_cell && (kind == SlotKind::free || (kind == SlotKind::cell && !bare_cells)))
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
  if (role != Role::shown && !(code->co_flags & CO_OPTIMIZED))
    return malformed("%U is not the code of a function", code->co_qualname);
  if (role != Role::shown && code->co_flags & suspendable)
    return malformed("%U is a generator or coroutine, which cannot be resumed", code->co_qualname);
  Py_ssize_t discard = PyLong_Check(field(5)) ? PyNumber_AsSsize_t(field(5), nullptr) : -1;
  if (discard < 0 || discard > 2)
    return malformed("discard must be 0, 1 or 2, not %R", field(5));
  state.delivery = static_cast<Delivery>(discard);
  state.globals = Ref::borrow(field(1));
  return read_slots(field(0), field(2), field(3), state) &&
         (role == Role::shown || check_stack(state, role, field(4)));
}

} // namespace

bool make_top_bool(Frame *frame, int offset) {
  Ref value = interpreter::pop(frame);
  interpreter::link(frame, offset);
  int truth = PyObject_IsTrue(value.get());
  value = Ref();
  interpreter::unlink(frame);
  interpreter::push(frame, Ref::steal(PyBool_FromLong(truth > 0)));
  return truth >= 0;
}

int FrameState::depth() const {
  return static_cast<int>(slots.size()) - interpreter::count_local_slots(as_code(code.get()));
}

void FrameState::move_locals_to(Frame *frame) {
  for (int i = 0, n_locals = slots.size() - depth(); i < n_locals; ++i)
    interpreter::exchange_local(frame, i, std::move(slots[i]));
}

void FrameState::move_stack_to(Frame *frame) {
  interpreter::clear_stack(frame);
  for (size_t i = slots.size() - depth(); i < slots.size(); ++i)
    interpreter::push(frame, std::move(slots[i]));
}

bool FrameState::empty_slot_list() {
  return PyList_SetSlice(slot_list.get(), 0, PY_SSIZE_T_MAX, nullptr) == 0;
}

bool FrameState::instrument() {
  return interpreter::is_instrumented(as_code(code.get())) ||
         Ref::steal(call_blank(code.get(), globals.get(), interpreter::instrument));
}

void FrameState::write_back_locals(Frame *frame) {
  PyObject *list = slot_list.get();
  int n_locals = slots.size() - depth();
  for (int i = 0; i < n_locals && i < PyList_GET_SIZE(list) && !interpreter::was_cleared(frame);
       ++i) {
    PyObject *value = interpreter::local(frame, i);
    if (value && value != PyList_GET_ITEM(list, i))
      PyList_SetItem(list, i, Py_NewRef(value));
  }
}

bool read_slots(PyObject *code, PyObject *slot_list, PyObject *offset, FrameState &state) {
  if (!(state.here = read_offset(as_code(code), offset)))
    return false;
  state.code = Ref::borrow(code);
  state.slot_list = Ref::borrow(slot_list);
  state.slots.reserve(PyList_GET_SIZE(slot_list));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(slot_list); ++i) {
    PyObject *value = PyList_GET_ITEM(slot_list, i);
    state.slots.push_back(Ref::borrow(value == empty_slot ? nullptr : value));
  }
  return check_locals(as_code(code), state.slots, state.here->bare_cells);
}

bool check_stack(FrameState &state, Role role, PyObject *next_offset) {
  PyCodeObject *code = as_code(state.code.get());
  const StackShape &here = *state.here;
  int depth = state.depth();
  const Ref *stack = state.slots.data() + state.slots.size() - depth;

  if (role != Role::resumed) {
    // A throw into a suspended generator first pushes a value.
    int kept = std::max(here.handler_depth - (role == Role::suspended), 0);
    if (depth < kept)
      return malformed("the handler at offset %d of %U needs %d stack entries, but got %d",
                       here.offset, code->co_qualname, kept, depth);
    if (!check_entries(code, stack, kept, here))
      return false;
  }
  if (role == Role::thrown_into)
    return true;

  if (role == Role::suspended && !here.yields)
    return malformed("%U does not yield at offset %d", code->co_qualname, here.offset);
  const StackShape *next = role == Role::caller ? read_offset(code, next_offset) : &here;
  if (!next)
    return false;
  int pushed = role == Role::suspended;
  if (role == Role::caller && state.delivery != Delivery::drop)
    pushed = state.delivery == Delivery::push ? 1 : 2;
  if (depth + pushed != next->depth)
    return malformed("%U has %d stack entries at offset %d, but got %d", code->co_qualname,
                     next->depth, next->offset, depth + pushed);
  if (pushed == 2 && !next->may_be_empty(depth + 1))
    return malformed("%U takes no NULL at offset %d", code->co_qualname, next->offset);
  state.next = next;
  return check_entries(code, stack, depth, *next);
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

int optional_exception(PyObject *argument, void *destination) {
  if (argument != Py_None && !PyExceptionInstance_Check(argument)) {
    PyErr_Format(PyExc_TypeError, "error and handled must be an exception or None, not %R",
                 argument);
    return 0;
  }
  *static_cast<PyObject **>(destination) = argument == Py_None ? nullptr : argument;
  return 1;
}

PyObject *carry_on(Frame *frame, const FrameState &state, PyObject *error) {
  if (!error) {
    if (state.next->needs_bool && !make_top_bool(frame, state.here->offset))
      return interpreter::throw_at(frame, state.here->throw_offset);
    return interpreter::run_from(frame, state.next->restart);
  }
  // Not PyErr_SetObject: the error was raised before, and has its context already.
  PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
  strip_hidden_traceback();
  return interpreter::throw_at(frame, state.here->throw_offset);
}

PyObject *call_blank(PyObject *code_object, PyObject *globals, interpreter::FrameBody body,
                     void *context) {
  PyCodeObject *code = as_code(code_object);
  Ref function = Ref::steal(PyFunction_New(code_object, globals));
  Ref closure = Ref::steal(PyTuple_New(code->co_nfreevars));
  Ref keywords = Ref::steal(PyTuple_New(code->co_kwonlyargcount));
  Ref blank = Ref::steal(PyTuple_New(0)); // a generator expression may iterate over it at once
  if (!function || !closure || !keywords || !blank)
    return nullptr;
  for (int i = 0; i < code->co_nfreevars; ++i) {
    PyObject *cell = PyCell_New(nullptr);
    if (!cell)
      return nullptr;
    PyTuple_SET_ITEM(closure.get(), i, cell);
  }
  if (code->co_nfreevars && PyFunction_SetClosure(function.get(), closure.get()) < 0)
    return nullptr;
  for (int i = 0; i < code->co_kwonlyargcount; ++i)
    PyTuple_SET_ITEM(keywords.get(), i,
                     Py_NewRef(interpreter::slot_name(code, code->co_argcount + i)));
  int n_parameters = code->co_argcount + code->co_kwonlyargcount;
  Scratch<16> args(n_parameters);
  std::fill_n(args.data(), n_parameters, blank.get());
  if (!body)
    return PyObject_Vectorcall(function.get(), args.data(), code->co_argcount, keywords.get());
  return interpreter::intercept(function.get(), args.data(), code->co_argcount, keywords.get(),
                                body, context);
}

} // namespace sot
