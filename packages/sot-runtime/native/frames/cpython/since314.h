// From 3.14, the C stack is watched by its address, and a `with` keeps two slots.
#pragma once

#include "tagged_slots.h" // first: it completes the frame type

#include "since313.h"

#include <internal/pycore_tstate.h>

namespace sot::interpreter::version {

inline void *function_of(Frame *frame) { return borrow(frame->f_funcobj); }
inline void allow_c_recursion(PyThreadState *, int) {}

// Gives the limits that were in force.
inline StackLimits exchange_limits(PyThreadState *thread, StackLimits limits) {
  auto *state = reinterpret_cast<_PyThreadStateImpl *>(thread);
  return {std::exchange(state->c_stack_top, limits.top),
          std::exchange(state->c_stack_soft_limit, limits.soft),
          std::exchange(state->c_stack_hard_limit, limits.hard)};
}

inline void describe_since_314(int opcode, int oparg, Instruction &instruction) {
  describe_since_313(opcode, oparg, instruction);
  if (opcode == LOAD_SPECIAL)
    instruction.null_from_top = 1;
}

} // namespace sot::interpreter::version
