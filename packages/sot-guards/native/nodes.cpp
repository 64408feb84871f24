// The kinds of guard node.
#include "node.h"
#include "text.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sot {
namespace {

thread_local bool grad_enabled = true;

struct CheckGuardNode : GuardNode {};

template <typename Node, typename Base> struct Copyable : Base {
  nb::object unlinked_copy() const override {
    return nb::cast(static_cast<const Node &>(*this), nb::rv_policy::copy);
  }
};

struct DummyGuardNode : Copyable<DummyGuardNode, GuardNode> {
  explicit DummyGuardNode(bool fixed) : answer(fixed) { signature.add(answer); }
  int test(PyObject **) const override { return answer; }
  std::string expectation() const override { return spell_bool(answer); }

  bool answer;
};

struct ExprGuardNode : Copyable<ExprGuardNode, GuardNode> {
  explicit ExprGuardNode(nb::handle expr) { add_operand(expr); }
  int test(PyObject **values) const override {
    return values[0] == Py_True ? 1 : PyObject_IsTrue(values[0]);
  }
};

struct LegacyGuardNode : Copyable<LegacyGuardNode, CheckGuardNode> {
  LegacyGuardNode(nb::handle value_guard, nb::handle expr) {
    guard = &unwrap<Guard>(value_guard, "the guard");
    hold(value_guard);
    signature = guard->structure();
    add_operand(expr);
  }
  int test(PyObject **values) const override { return guard->test(values[0]); }
  std::string expectation() const override { return guard->text(); }
};

struct DistinctGuardNode : Copyable<DistinctGuardNode, CheckGuardNode> {
  explicit DistinctGuardNode(nb::handle exprs) {
    for (const nb::object &expr : items_of(exprs, kMaxChainLength, "the list of operands"))
      add_operand(expr);
  }
  int test(PyObject **values) const override {
    PyObject **end = values + operands.size();
    if (operands.size() > kSortedFrom) {
      std::sort(values, end, std::less<>());
      return std::adjacent_find(values, end) == end;
    }
    for (; values != end; ++values)
      if (std::find(values + 1, end, *values) != end)
        return 0;
    return 1;
  }

  static constexpr size_t kSortedFrom = 16;
};

struct IsGradEnabledGuardNode : Copyable<IsGradEnabledGuardNode, CheckGuardNode> {
  explicit IsGradEnabledGuardNode(bool expected) : enabled(expected) { signature.add(enabled); }
  int test(PyObject **) const override { return grad_enabled == enabled; }
  std::string expectation() const override { return spell_bool(enabled); }

  bool enabled;
};

struct TensorDistMetaMatchGuardNode : Copyable<TensorDistMetaMatchGuardNode, CheckGuardNode> {
  static constexpr const char *kFields[] = {"mesh.shape", "mesh.process_ids", "dims_mapping",
                                            "local_shape"};
  // The values of `kFields`, or nothing for a local tensor.
  using Distribution = std::vector<std::vector<int64_t>>;

  TensorDistMetaMatchGuardNode(nb::handle distribution, nb::handle tensor, nb::handle function)
      : expected(read(distribution)) {
    for (const std::vector<int64_t> &field : expected) {
      signature.add(field.size());
      for (int64_t number : field)
        signature.add(number);
    }
    add_operand(tensor);
    add_operand(function);
  }

  static Distribution read(nb::handle distribution) {
    if (distribution.is_none())
      return {};
    nb::object mesh = distribution.attr("mesh");
    Distribution fields;
    for (const nb::object &field : std::array<nb::object, 4>{
             mesh.attr("shape"), mesh.attr("process_ids"), distribution.attr("dims_mapping"),
             distribution.attr("local_shape")}) {
      const char *name = kFields[fields.size()];
      std::vector<int64_t> &numbers = fields.emplace_back();
      for (const nb::object &item : items_of(field, kMaxValueItems, name))
        numbers.push_back(integer_of(item, (std::string("an item of ") + name).c_str()));
    }
    return fields;
  }
  int test(PyObject **values) const override {
    return protect(
        -1, [&] { return read(own(PyObject_CallOneArg(values[1], values[0]))) == expected; });
  }
  std::string expectation() const override {
    size_t field = 0;
    auto spell = [&field](const std::vector<int64_t> &numbers) {
      return std::string(kFields[field++]) + "=[" +
             join(numbers, [](int64_t number) { return std::to_string(number); }) + "]";
    };
    return expected.empty() ? "local" : join(expected, spell);
  }

  Distribution expected;
};

// Binds a constructor that takes the node's own arguments and then its links.
template <typename Node, typename... Args, typename Bound, typename... Names>
void bind_node_init(Bound bound, Names... names) {
  auto init = [](Node *self, Args... args, nb::handle next, nb::handle index) {
    new (self) Node(args...);
    try {
      self->set_return_cache_index(index);
      self->set_next(next);
    } catch (const std::exception &) { // nanobind destroys only what was fully initialised
      self->~Node();
      throw;
    }
  };
  bound.def("__init__", init, names..., any("next_guard_nodes") = nb::tuple(),
            any("return_cache_index") = nb::none());
}

} // namespace

void bind_nodes(nb::module_ &module) {
  using Object = nb::handle;
  module.def(
      "is_grad_enabled", [] { return grad_enabled; }, "This thread's gradient mode. It starts on.");
  module.def(
      "set_grad_enabled", [](bool enabled) { return std::exchange(grad_enabled, enabled); },
      "enabled"_a, "Sets this thread's gradient mode, and gives the previous one.");

  bind_node_init<DummyGuardNode, bool>(
      bind_final<DummyGuardNode, GuardNode>(module, "DummyGuardNode", "A fixed answer."),
      "answer"_a = true);
  bind_node_init<ExprGuardNode, Object>(
      bind_final<ExprGuardNode, GuardNode>(module, "ExprGuardNode", "The expression is true."),
      any("expr"));

  bind_class<CheckGuardNode, GuardNode>(module, "CheckGuardNode", "A check of N operands.")
      .def_prop_ro("operands", [](const CheckGuardNode &self) {
        nb::list exprs;
        for (const Expr *expr : self.operands)
          exprs.append(nb::find(expr));
        return exprs;
      });
  bind_node_init<LegacyGuardNode, Object, Object>(
      bind_final<LegacyGuardNode, CheckGuardNode>(module, "LegacyGuardNode",
                                                  "A value guard holds for an expression."),
      any("guard"), any("expr"));
  bind_node_init<DistinctGuardNode, Object>(
      bind_final<DistinctGuardNode, CheckGuardNode>(module, "DistinctGuardNode",
                                                    "No two expressions give the same object."),
      any("exprs"));
  bind_node_init<IsGradEnabledGuardNode, bool>(
      bind_final<IsGradEnabledGuardNode, CheckGuardNode>(module, "IsGradEnabledGuardNode",
                                                         "`is_grad_enabled() == enabled`."),
      "enabled"_a);
  bind_node_init<TensorDistMetaMatchGuardNode, Object, Object, Object>(
      bind_final<TensorDistMetaMatchGuardNode, CheckGuardNode>(
          module, "TensorDistMetaMatchGuardNode",
          "`function(tensor)` equals `distribution` in `mesh.shape`, `mesh.process_ids`,\n"
          "`dims_mapping` and `local_shape`, or both are None."),
      any("distribution"), any("tensor_expr"), any("function_expr"));
}

} // namespace sot
