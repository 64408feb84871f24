// All that depends on the CPython version. interpreter.cpp implements it over an adapter from
// cpython/, and unsupported.cpp stands in where there is none. Offsets count bytes, as in `dis`.
#pragma once

#include <Python.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "support.h"

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x03100000 && !defined(Py_GIL_DISABLED)
#define SOT_SUPPORTED 1
#else
#define SOT_SUPPORTED 0
#endif

struct _PyInterpreterFrame;

namespace sot::interpreter {

using Frame = _PyInterpreterFrame;
constexpr bool supported = SOT_SUPPORTED;

// ---- Code

constexpr int code_unit = 2; // bytes

enum class SlotKind { local, cell, free };

int count_local_slots(PyCodeObject *code);
SlotKind slot_kind(PyCodeObject *code, int index);
PyObject *slot_name(PyCodeObject *code, int index); // borrowed
int body_offset(PyCodeObject *code);                // past the prologue that makes the cells

// A throw uses the handler of the unit this many before the one at which the frame stands.
int handler_lag();

// What the unit of bytecode at one offset does to control and to the stack.
struct Instruction {
  bool exists = false;    // false in an inline cache
  bool is_prefix = false; // leaves state for the next instruction, and the stack as it was
  bool yields = false;
  bool delegates = false;  // the yield of a `yield from`
  bool needs_bool = false; // trusts the top of the stack to be True or False
  bool falls_through = true;
  int effect = 0;
  std::optional<int> jump; // in units, from the next instruction
  int jump_effect = 0;
  int null_from_top = 0;  // afterwards this stack entry may be empty; 1 is the top
  int swaps = 0;          // the top changes places with this entry
  int borrowed_slot = -1; // a comprehension takes over this local
  bool is_call = false;   // takes the entry that may be empty, and leaves its result there
};

bool decode(PyCodeObject *code, std::vector<Instruction> &instructions);

// One pointer of ours on each code object, given to `destroy` with it.
bool reserve_attachment(freefunc destroy);
void *attachment(PyCodeObject *code);
bool attach(PyCodeObject *code, void *data);

// ---- The thread's stack of frames

bool is_tracing();
Frame *top_frame();
void set_top_frame(Frame *frame);
Frame *caller_of(Frame *frame);
PyObject *globals_of(Frame *frame); // borrowed; null for a frame of CPython's own

// ---- The C stack, which each version guards in its own way

struct StackLimits {
  uintptr_t top, soft, hard;
};

void allow_c_recursion(int units);
StackLimits exchange_limits(StackLimits limits);

// ---- Frames that CPython makes and frees

using FrameBody = PyObject *(*)(Frame *frame, void *context);

// Calls a Python function, with `body` in place of its bytecode. `body` gets an unlinked frame
// whose parameters are bound, and must end in `run_from` or `throw_at`, which free it.
PyObject *intercept(PyObject *function, PyObject *const *args, size_t nargsf, PyObject *kwnames,
                    FrameBody body, void *context);

// From 3.12, code is prepared for the current profilers when it starts, and may crash if it is not.
bool is_instrumented(PyCodeObject *code);
PyObject *instrument(Frame *frame, void *); // a FrameBody that does only that

bool was_cleared(Frame *frame);
PyObject *local(Frame *frame, int index); // borrowed
Ref exchange_local(Frame *frame, int index, Ref value);
PyObject *function_of(Frame *frame); // borrowed
// Adds the stack's entries to a list. A sequence with an index above it becomes an iterator.
bool append_stack(Frame *frame, PyObject *list);
void clear_stack(Frame *frame);
void push(Frame *frame, Ref value);
Ref pop(Frame *frame);
void link(Frame *frame, int offset); // makes it the top frame, inside that instruction
void unlink(Frame *frame);
PyObject *run_from(Frame *frame, int offset);
PyObject *throw_at(Frame *frame, int offset); // throws the pending exception

// ---- Generators

Frame *unstarted_frame(PyObject *generator); // null if it has started
void suspend_at(PyObject *generator, int offset, bool delegates);
void set_handled(PyObject *generator, PyObject *handled);

// Sends None to a generator that has not started, with `body` in place of its bytecode.
PyObject *intercept_send(PyObject *generator, FrameBody body, void *context);

// ---- Frame objects that never run, and only show a position

Ref new_marker(PyCodeObject *code, PyObject *globals, int offset);
Frame *frame_of_marker(PyObject *marker);
void link_marker(PyObject *marker);
bool unlink_marker(PyObject *marker); // true if nobody kept or changed it

// ---- Signals and threads

const uint8_t *attention_flag(); // of this thread
bool attend();                   // does what the flag asks for; false if that raised

// While signals are held, their handlers wait. Gives whether they were held before.
bool hold_signals(bool held);

} // namespace sot::interpreter
