// From 3.12, tools watch through `sys.monitoring`, and comprehensions run in their function's
// frame.
#pragma once

#include "base.h"

namespace sot::interpreter::version {

constexpr int profilers = 1 << PY_MONITORING_PROFILER_ID | 1 << PY_MONITORING_SYS_PROFILE_ID;

// Python frames have a recursion limit of their own.
inline void count_frames(PyThreadState *thread, int n) { thread->py_recursion_remaining -= n; }

inline bool is_monitored(PyThreadState *thread) {
  const uint8_t *tools = thread->interp->monitors.tools;
  constexpr int per_thread = 1 << PY_MONITORING_SYS_TRACE_ID; // which `c_tracefunc` shows
  return (tools[PY_MONITORING_EVENT_PY_START] | tools[PY_MONITORING_EVENT_LINE]) &
         ~(profilers | per_thread);
}

inline void describe_since_312(int opcode, int oparg, Instruction &instruction) {
  switch (opcode) {
  case POP_JUMP_IF_FALSE:
  case POP_JUMP_IF_TRUE:
  case POP_JUMP_IF_NONE:
  case POP_JUMP_IF_NOT_NONE:
    instruction.jump = oparg;
    break;
  case LOAD_FAST_AND_CLEAR:
    instruction.null_from_top = 1;
    instruction.borrowed_slot = oparg;
    break;
  case END_SEND:
    instruction.is_call = true;
    break;
  }
}

} // namespace sot::interpreter::version
