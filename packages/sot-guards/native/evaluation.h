// Expressions numbered by structure, and their values during one lookup.
#pragma once

#include "expr.h"

#include <unordered_map>

namespace sot {

// An expression's place in a table.
struct Operand {
  uint32_t step = 0;
  uint32_t slot = kNoSlot;
};

struct Step {
  const Expr *expr;
  int n_operands;
  Operand operands[2];
};

// Gives expressions of one structure one number. The caller keeps them alive.
class ExprTable {
public:
  std::vector<Operand> add(const std::vector<const Expr *> &exprs);
  const std::vector<Step> &steps() const { return steps_; }

private:
  using Seen = std::unordered_map<const Expr *, Operand>;
  Operand add(const Expr &expr, bool by_value, Seen &seen);

  std::vector<Step> steps_;
  std::unordered_map<std::string, uint32_t> by_structure_;
};

// Computes each step on demand and at most once. It copies the steps, because user code that it
// runs may add to the table.
class Evaluation {
public:
  explicit Evaluation(const ExprTable &table, const Frame &frame = {});
  Evaluation(const Evaluation &) = delete;
  ~Evaluation() { reset(); }

  // A borrowed value, or null. An exception is set only the first time that a step fails.
  PyObject *value(Operand operand) {
    if (operand.slot < frame.n_slots)
      if (PyObject *value = frame.slots[operand.slot])
        return value;
    PyObject *value = cells_[operand.step].value;
    return value ? value : compute(operand.step);
  }

  // Fills `values`. False as soon as one operand has none.
  bool values(const std::vector<Operand> &operands, PyObject **values) {
    for (Operand operand : operands)
      if (!(*values++ = value(operand)))
        return false;
    return true;
  }

  // Forgets the values, in time proportional to how many were computed.
  void reset() {
    while (Cell *cell = computed_) {
      computed_ = cell->previous;
      cell->failed = false;
      Py_CLEAR(cell->value);
    }
  }

  // The step that was to blame for the latest null.
  uint32_t failed_step() const { return failed_step_; }

  Frame frame;

private:
  struct Cell {
    PyObject *value; // a constant's is borrowed and never reset
    Cell *previous;
    Step step;
    bool failed;
  };

  PyObject *compute(uint32_t step);

  std::vector<Cell> cells_;
  Cell *computed_ = nullptr;
  uint32_t failed_step_ = 0;
};

} // namespace sot
