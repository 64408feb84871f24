#include "evaluation.h"

#include "value_key.h"

namespace sot {

std::vector<Operand> ExprTable::add(const std::vector<const Expr *> &exprs) {
  Seen seen;
  std::vector<Operand> operands;
  for (const Expr *expr : exprs)
    operands.push_back(add(*expr, false, seen));
  return operands;
}

Operand ExprTable::add(const Expr &expr, bool by_value, Seen &seen) {
  if (auto found = seen.find(&expr); found != seen.end())
    return found->second;
  Step step{&expr, 0, {}};
  Signature structure = expr.structure();
  for (const Expr *operand : expr.operands)
    if (operand)
      structure.add(
          (step.operands[step.n_operands++] = add(*operand, expr.reads_only_values, seen)).step);
  if (expr.constant && by_value)
    sign_plain_value(structure, expr.constant);
  else
    structure.add_address(expr.constant);

  auto found = by_structure_.find(structure.bytes());
  if (found == by_structure_.end()) {
    steps_.push_back(step);
    found = by_structure_.emplace(structure.bytes(), steps_.size() - 1).first;
  }
  Operand operand{found->second, expr.slot};
  if (!expr.constant) // a constant's number depends on its use
    seen.emplace(&expr, operand);
  return operand;
}

Evaluation::Evaluation(const ExprTable &table, const Frame &frame) : frame(frame) {
  cells_.reserve(table.steps().size());
  for (const Step &step : table.steps())
    cells_.push_back({step.expr->constant, nullptr, step, false});
}

PyObject *Evaluation::compute(uint32_t index) {
  Cell &cell = cells_[index];
  if (!cell.failed) {
    const Step &step = cell.step;
    PyObject *first = nullptr, *second = nullptr;
    if (step.n_operands > 0 && !(first = value(step.operands[0])))
      return nullptr;
    if (step.n_operands > 1 && !(second = value(step.operands[1])))
      return nullptr;
    cell.value = step.expr->compute(first, second, frame);
    cell.previous = computed_;
    computed_ = &cell;
    if (cell.value)
      return cell.value;
    cell.failed = true;
  }
  failed_step_ = index;
  return nullptr;
}

} // namespace sot
