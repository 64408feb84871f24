// A frame as the runtime describes it, read and checked against the bytecode.
#pragma once

#include <Python.h>

#include <vector>

#include "interpreter.h"
#include "stack_map.h"

namespace sot {

constexpr int suspendable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;

// What becomes of a frame decides what its stack must hold.
enum class Role { shown, resumed, thrown_into, caller, suspended };

// What a caller does with the result of its callee.
enum class Delivery { push, drop, push_with_null };

struct FrameState {
  Ref code, globals, slot_list;
  std::vector<Ref> slots; // the locals, then the stack
  const StackShape *here = nullptr;
  const StackShape *next = nullptr; // where it carries on if there is no exception
  Delivery delivery = Delivery::push;

  int depth() const;
  void move_locals_to(interpreter::Frame *frame);
  void move_stack_to(interpreter::Frame *frame);
  bool empty_slot_list();
  bool instrument(); // stands in for the start that a rebuilt frame skips
  void write_back_locals(interpreter::Frame *frame); // those that other code has changed
};

template <typename... Args> bool malformed(const char *format, Args... args) {
  PyErr_Format(PyExc_ValueError, format, args...);
  return false;
}

// These give false, with a ValueError, for a frame that CPython could not safely run.
bool read_slots(PyObject *code, PyObject *slot_list, PyObject *offset, FrameState &state);
bool check_stack(FrameState &state, Role role, PyObject *next_offset = nullptr);
bool read_frames(PyObject *sequence, Role innermost, std::vector<FrameState> &states);

// A converter for PyArg_Parse: an exception, or null for None.
int optional_exception(PyObject *argument, void *destination);

// Compiled code leaves the truth test to the instruction that uses it, as 3.11 does.
bool make_top_bool(interpreter::Frame *frame, int offset);

// Runs a filled frame from its position, or throws `error` there.
PyObject *carry_on(interpreter::Frame *frame, const FrameState &state, PyObject *error);

// Calls a function of `code` with stand-ins for its arguments and cells, for the frame that
// CPython makes. With a `body`, that runs in place of the bytecode.
PyObject *call_blank(PyObject *code, PyObject *globals, interpreter::FrameBody body = nullptr,
                     void *context = nullptr);

} // namespace sot
