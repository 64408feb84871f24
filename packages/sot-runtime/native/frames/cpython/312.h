#pragma once

#include "plain_slots.h"
#include "since312.h"
#include "until312.h"

namespace sot::interpreter::version {

inline void *function_of(Frame *frame) { return frame->f_funcobj; }
inline void allow_c_recursion(PyThreadState *thread, int units) {
  thread->c_recursion_remaining += units;
}
inline StackLimits exchange_limits(PyThreadState *, StackLimits) { return {}; }

inline bool is_instrumented(PyThreadState *thread, PyCodeObject *code) {
  return code->_co_instrumentation_version == thread->interp->monitoring_version;
}

inline void describe(int opcode, int oparg, Instruction &instruction) {
  describe_since_312(opcode, oparg, instruction);
  switch (opcode) {
  case KW_NAMES:
    instruction.is_prefix = true;
    break;
  case RETURN_CONST:
    instruction.falls_through = false;
    break;
  case LOAD_GLOBAL:
  case LOAD_ATTR:
  case LOAD_SUPER_ATTR:
    instruction.null_from_top = oparg & 1 ? 2 : 0;
    break;
  }
}

} // namespace sot::interpreter::version
