#pragma once

#include "since314.h"

namespace sot::interpreter::version {

inline void describe(int opcode, int oparg, Instruction &instruction) {
  describe_since_314(opcode, oparg, instruction);
  if (opcode == GET_ITER) // an iterator has an empty slot above it, where a list has its index
    instruction.null_from_top = 1;
}

} // namespace sot::interpreter::version
