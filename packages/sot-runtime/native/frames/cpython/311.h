#pragma once

#include "plain_slots.h"
#include "until312.h"

namespace sot::interpreter::version {

inline void *function_of(Frame *frame) { return frame->f_func; }
inline void count_frames(PyThreadState *, int) {}
inline bool is_monitored(PyThreadState *) { return false; }
inline bool is_instrumented(PyThreadState *, PyCodeObject *) { return true; }
inline void allow_c_recursion(PyThreadState *, int) {}
inline StackLimits exchange_limits(PyThreadState *, StackLimits) { return {}; }

inline void describe(int opcode, int oparg, Instruction &instruction) {
  switch (opcode) {
  case JUMP_IF_FALSE_OR_POP:
  case JUMP_IF_TRUE_OR_POP:
  case POP_JUMP_FORWARD_IF_FALSE:
  case POP_JUMP_FORWARD_IF_TRUE:
  case POP_JUMP_FORWARD_IF_NONE:
  case POP_JUMP_FORWARD_IF_NOT_NONE:
    instruction.jump = oparg;
    break;
  case POP_JUMP_BACKWARD_IF_FALSE:
  case POP_JUMP_BACKWARD_IF_TRUE:
  case POP_JUMP_BACKWARD_IF_NONE:
  case POP_JUMP_BACKWARD_IF_NOT_NONE:
    instruction.jump = -oparg;
    break;
  case KW_NAMES:
  case PRECALL: // the compiler books the arguments here, but it is CALL that pops them
    instruction.is_prefix = true;
    instruction.effect = 0;
    break;
  case CALL:
    instruction.effect = -oparg - 1;
    break;
  case LOAD_METHOD:
    instruction.null_from_top = 2;
    break;
  case LOAD_GLOBAL:
    instruction.null_from_top = oparg & 1 ? 2 : 0;
    break;
  }
}

} // namespace sot::interpreter::version
