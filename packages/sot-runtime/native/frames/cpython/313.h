#pragma once

#include "plain_slots.h"
#include "since313.h"

namespace sot::interpreter::version {

inline void *function_of(Frame *frame) { return frame->f_funcobj; }
inline void allow_c_recursion(PyThreadState *thread, int units) {
  thread->c_recursion_remaining += units;
}
inline StackLimits exchange_limits(PyThreadState *, StackLimits) { return {}; }

inline void describe(int opcode, int oparg, Instruction &instruction) {
  describe_since_313(opcode, oparg, instruction);
  if (opcode == RETURN_CONST)
    instruction.falls_through = false;
}

} // namespace sot::interpreter::version
