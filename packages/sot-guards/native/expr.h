// An expression: an immutable recipe that reads a value from a frame.
#pragma once

#include "frame.h"

namespace sot {

constexpr uint32_t kNoSlot = UINT32_MAX;

class Expr : public Part {
public:
  // One step, given the operands' values. A new reference, or null with an exception set.
  virtual PyObject *compute(PyObject *first, PyObject *second, const Frame &frame) const = 0;

  // Python-like source, cut short if it is very long.
  std::string text() const;

  const Expr *operands[2] = {};
  PyObject *constant = nullptr;   // the value, if it needs no frame
  uint32_t slot = kNoSlot;        // the frame's slot that holds the value, if one does
  bool reads_only_values = false; // equal constants may stand in for each other as operands

protected:
  // The text before, between and after the operands.
  struct Spelling {
    std::string before, between = "", after = "";
  };
  virtual Spelling spelling() const = 0;

  void add_operand(nb::handle operand);

private:
  void write(std::string &text) const;

  int depth_ = 1;
};

void bind_exprs(nb::module_ &module);
void bind_raw_exprs(nb::module_ &module);

} // namespace sot
