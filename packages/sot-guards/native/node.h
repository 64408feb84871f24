// A guard node: a check of some expressions, and links to what is tried after it.
#pragma once

#include "expr.h"
#include "guard.h"

#include <optional>

namespace sot {

class GuardNode : public Part {
public:
  GuardNode() = default;
  // Copies the check and none of the links.
  GuardNode(const GuardNode &other) : Part(other), operands(other.operands), guard(other.guard) {}
  ~GuardNode() override;

  // The check, given the operands' values. It may reorder them.
  virtual int test(PyObject **values) const = 0;
  virtual nb::object unlinked_copy() const = 0;
  // This node alone, on one line.
  std::string text() const;

  const std::vector<nb::object> &next() const { return next_; }
  // The caller has made sure that `node` does not lead back here.
  void append_next(nb::handle node);
  void set_next(nb::handle nodes);
  void set_return_cache_index(nb::handle index);

  int traverse(visitproc visit, void *arg) const override;
  void clear() override { take_next(); }

  std::vector<const Expr *> operands;
  const Guard *guard = nullptr; // set if the check is just this guard, on the one operand
  std::optional<int64_t> return_cache_index;

protected:
  // What `text` shows before the operands.
  virtual std::string expectation() const { return ""; }
  void add_operand(nb::handle expr);

private:
  std::vector<nb::object> take_next();

  std::vector<nb::object> next_;
  size_t n_parents_ = 0;
};

inline GuardNode &node_of(nb::handle node) { return *nb::inst_ptr<GuardNode>(node); }

// Linked nodes, one to a line. Lines are indented only where the way forks.
std::string stringify_nodes(const std::vector<nb::object> &roots);

void bind_node_base(nb::module_ &module);
void bind_nodes(nb::module_ &module);

} // namespace sot
