// From 3.13, a frame notes the instruction that it is at, each thread has its own flag for
// attention, and the empty slot of a call lies above the callee.
#pragma once

#include "since312.h"

#include <internal/pycore_ceval.h>

namespace sot::interpreter::version {

constexpr int handler_lag = 1;

inline Frame *&top_frame(PyThreadState *thread) { return thread->current_frame; }
inline PyCodeObject *code_of(Frame *frame) { return _PyFrame_GetCode(frame); }
inline void stand_in(Frame *frame, _Py_CODEUNIT *unit) { frame->instr_ptr = unit; }
inline void stand_before(Frame *frame, _Py_CODEUNIT *unit) { frame->instr_ptr = unit; }

inline void suspend(PyGenObject *generator, Frame *frame, _Py_CODEUNIT *yield, bool delegates) {
  frame->instr_ptr = yield + 1;
  generator->gi_frame_state = delegates ? FRAME_SUSPENDED_YIELD_FROM : FRAME_SUSPENDED;
}

// The other bytes hold the version of the instrumentation.
inline const uint8_t *attention_flag(PyThreadState *thread) {
  return low_byte(thread->eval_breaker);
}

inline bool is_instrumented(PyThreadState *thread, PyCodeObject *code) {
  return code->_co_instrumentation_version >> 8 == thread->eval_breaker >> 8;
}

// Raises the flag for a signal that came while no thread could handle it.
inline void recall_signals(PyThreadState *thread) {
  if (_Py_atomic_load_int(&_PyRuntime.signals.is_tripped))
    _Py_set_eval_breaker_bit(thread, _PY_SIGNALS_PENDING_BIT);
}

inline void put_off_signals(PyThreadState *) {} // the interpreter lowers the flag by itself

inline bool attend(PyThreadState *thread) { return _Py_HandlePending(thread) == 0; }

inline void describe_since_313(int opcode, int oparg, Instruction &instruction) {
  describe_since_312(opcode, oparg, instruction);
  switch (opcode) {
  case POP_JUMP_IF_FALSE:
  case POP_JUMP_IF_TRUE:
  case UNARY_NOT:
    instruction.needs_bool = true;
    break;
  case CALL_KW:
    instruction.is_call = true;
    break;
  case LOAD_GLOBAL:
  case LOAD_ATTR:
  case LOAD_SUPER_ATTR:
    instruction.null_from_top = oparg & 1;
    break;
  }
}

} // namespace sot::interpreter::version
