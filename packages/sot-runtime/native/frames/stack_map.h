// The shape of the value stack before each instruction. CPython trusts a frame blindly, so every
// rebuilt frame is checked against this first.
#pragma once

#include <Python.h>

#include <cstdint>
#include <vector>

#include "support.h"

namespace sot {

struct StackShape {
  int offset = 0;
  int restart = 0;       // where to start so as to run this instruction: at its prefixes
  int depth = -1;        // -1 if no instruction starts here, or none that can be reached
  int handler_depth = 0; // what the enclosing exception handler keeps
  uint64_t nullable = 0; // the entries that may be empty; those past the 64th are not tracked
  int throw_offset = 0;  // where to stand so that a throw finds this instruction's handler
  bool yields = false, delegates = false, needs_bool = false; // as in the Instruction
  bool bare_cells = false; // a comprehension may be keeping a plain value in a cell's slot

  bool may_be_empty(int entry) const { return entry >= 64 || (nullable >> entry & 1); }
};

bool init_stack_maps();

// Null with a ValueError unless an instruction starts at `offset`. An offset in the prologue
// stands for the start of the body. The result lives as long as the code.
const StackShape *stack_shape_at(PyCodeObject *code, Py_ssize_t offset);

} // namespace sot
