#pragma once

#include "since314.h"

namespace sot::interpreter::version {

inline void describe(int opcode, int oparg, Instruction &instruction) {
  describe_since_314(opcode, oparg, instruction);
}

} // namespace sot::interpreter::version
