// Expressions with Python's own meaning. They may run user code.
#include "evaluation.h"
#include "text.h"

#include <algorithm>

namespace sot {
namespace {

// Shared operands can make the text exponentially longer than the expression.
constexpr size_t kMaxTextLength = 2000;

struct ConstantExprNode : Expr {
  explicit ConstantExprNode(nb::handle value) { constant = hold(value); }
  PyObject *compute(PyObject *, PyObject *, const Frame &) const override {
    return Py_NewRef(constant);
  }
  Spelling spelling() const override { return {show(constant)}; }
};

struct ExternVarExprNode : ConstantExprNode {
  ExternVarExprNode(nb::handle variable, nb::handle value)
      : ConstantExprNode(value), name(hold_name(variable)) {}
  Spelling spelling() const override { return {from_python(name)}; }

  PyObject *name;
};

struct LocalVarExprNode : Expr {
  LocalVarExprNode(nb::handle variable, nb::handle index) : name(hold_name(variable)) {
    if (!index.is_none()) {
      int64_t number = integer_of(index, "a slot's index");
      if (number < 0 || number >= kNoSlot)
        fail(PyExc_ValueError, "a slot's index is out of range: " + std::to_string(number));
      slot = number;
    }
    signature.add(slot);
  }
  // A bound slot is read by the evaluation itself, and never gets here.
  PyObject *compute(PyObject *, PyObject *, const Frame &frame) const override {
    return frame.local(name);
  }
  Spelling spelling() const override { return {from_python(name)}; }

  PyObject *name;
};

struct GlobalVarExprNode : Expr {
  explicit GlobalVarExprNode(nb::handle variable) : name(hold_name(variable)) {}
  PyObject *compute(PyObject *, PyObject *, const Frame &frame) const override {
    return frame.global(name);
  }
  Spelling spelling() const override { return {"global(" + from_python(name) + ")"}; }

  PyObject *name;
};

struct AttributeExprNode : Expr {
  AttributeExprNode(nb::handle object, nb::handle attribute) : name(hold_name(attribute)) {
    add_operand(object);
  }
  PyObject *compute(PyObject *object, PyObject *, const Frame &) const override {
    return PyObject_GetAttr(object, name);
  }
  Spelling spelling() const override { return {"", "", "." + from_python(name)}; }

  PyObject *name;
};

struct ItemExprNode : Expr {
  ItemExprNode(nb::handle container, nb::handle key) {
    add_operand(container);
    add_operand(key);
    reads_only_values = true;
  }
  PyObject *compute(PyObject *container, PyObject *key, const Frame &) const override {
    return PyObject_GetItem(container, key);
  }
  Spelling spelling() const override { return {"", "[", "]"}; }
};

template <typename Function> struct Operator {
  const char *symbol;
  Function apply;
};

template <int comparison> PyObject *compare(PyObject *a, PyObject *b) {
  return PyObject_RichCompare(a, b, comparison);
}
template <bool same> PyObject *compare_identity(PyObject *a, PyObject *b) {
  return PyBool_FromLong((a == b) == same);
}
template <bool wanted> PyObject *has_truth(PyObject *value) {
  int status = PyObject_IsTrue(value);
  return status < 0 ? nullptr : PyBool_FromLong(status == wanted);
}
PyObject *power(PyObject *a, PyObject *b) { return PyNumber_Power(a, b, Py_None); }

const Operator<binaryfunc> kBinaryOperators[] = {
    {"<", compare<Py_LT>},
    {"<=", compare<Py_LE>},
    {"==", compare<Py_EQ>},
    {"!=", compare<Py_NE>},
    {">", compare<Py_GT>},
    {">=", compare<Py_GE>},
    {"+", PyNumber_Add},
    {"-", PyNumber_Subtract},
    {"*", PyNumber_Multiply},
    {"/", PyNumber_TrueDivide},
    {"//", PyNumber_FloorDivide},
    {"%", PyNumber_Remainder},
    {"**", power},
    {"<<", PyNumber_Lshift},
    {">>", PyNumber_Rshift},
    {"&", PyNumber_And},
    {"|", PyNumber_Or},
    {"^", PyNumber_Xor},
    {"is", compare_identity<true>},
    {"is not", compare_identity<false>},
};

const Operator<unaryfunc> kUnaryOperators[] = {
    {"+", PyNumber_Positive},  {"-", PyNumber_Negative}, {"~", PyNumber_Invert},
    {"not", has_truth<false>}, {"!", has_truth<false>},  {"bool", has_truth<true>},
};

template <typename Entry, size_t size>
const Entry &find_operator(const Entry (&table)[size], nb::handle symbol) {
  if (!PyUnicode_Check(symbol.ptr()))
    fail(PyExc_TypeError, "an operator must be a str, not " + type_name_of(symbol));
  std::string wanted = from_python(symbol);
  for (const Entry &entry : table)
    if (wanted == entry.symbol)
      return entry;
  fail(PyExc_ValueError,
       "unknown operator " + show(symbol) + "; expected one of " +
           join(table, [](const Entry &entry) { return std::string(entry.symbol); }));
}

struct BinaryExprNode : Expr {
  BinaryExprNode(nb::handle lhs, nb::handle rhs, nb::handle symbol)
      : op(find_operator(kBinaryOperators, symbol)) {
    add_operand(lhs);
    add_operand(rhs);
    signature.add_address(op.symbol);
    reads_only_values = op.apply != compare_identity<true> && op.apply != compare_identity<false>;
  }
  PyObject *compute(PyObject *lhs, PyObject *rhs, const Frame &) const override {
    return op.apply(lhs, rhs);
  }
  Spelling spelling() const override { return {"(", std::string(" ") + op.symbol + " ", ")"}; }

  Operator<binaryfunc> op;
};

struct UnaryExprNode : Expr {
  UnaryExprNode(nb::handle operand, nb::handle symbol)
      : op(find_operator(kUnaryOperators, symbol)) {
    add_operand(operand);
    signature.add_address(op.symbol);
  }
  PyObject *compute(PyObject *operand, PyObject *, const Frame &) const override {
    return op.apply(operand);
  }
  Spelling spelling() const override {
    std::string symbol = op.symbol;
    return {symbol == "bool" ? "bool(" : symbol == "not" ? "(not " : "(" + symbol, "", ")"};
  }

  Operator<unaryfunc> op;
};

nb::object evaluate(const Expr &expr, nb::handle proxy) {
  ExprTable table;
  Operand operand = table.add({&expr})[0];
  Evaluation evaluation(table, frame_of(proxy));
  return own(Py_XNewRef(evaluation.value(operand)));
}

} // namespace

void Expr::add_operand(nb::handle operand) {
  const Expr &expr = unwrap<Expr>(operand, "an operand");
  if (expr.depth_ >= kMaxDepth)
    fail(PyExc_ValueError,
         "the expression is nested deeper than the limit of " + std::to_string(kMaxDepth));
  depth_ = std::max(depth_, expr.depth_ + 1);
  hold(operand);
  operands[operands[0] ? 1 : 0] = &expr;
}

void Expr::write(std::string &text) const {
  if (text.size() > kMaxTextLength)
    return;
  Spelling around = spelling();
  text += around.before;
  if (operands[0])
    operands[0]->write(text);
  text += around.between;
  if (operands[1])
    operands[1]->write(text);
  text += around.after;
}

std::string Expr::text() const {
  std::string text;
  write(text);
  return text.size() > kMaxTextLength ? text.substr(0, kMaxTextLength) + "..." : text;
}

void bind_exprs(nb::module_ &module) {
  using One = nb::init<nb::handle>;
  using Two = nb::init<nb::handle, nb::handle>;
  auto text = [](const Expr &self) { return to_python(self.text()); };
  bind_class<Expr>(module, "ExprNodeBase", "A recipe that reads a value from a frame.")
      .def("eval", evaluate, any("frame"), "The value. Raises what the expression raises.")
      .def("stringify", text)
      .def("__repr__", text);

  bind_final<ConstantExprNode, Expr>(module, "ConstantExprNode", "The object itself.")
      .def(One(), any("value"));
  bind_final<ExternVarExprNode, Expr>(module, "ExternVarExprNode",
                                      "An object from outside the frame, shown by a name.")
      .def(Two(), any("name"), any("value"));
  bind_final<LocalVarExprNode, Expr>(module, "LocalVarExprNode",
                                     "A local: by index in a slot frame, else by name.")
      .def(Two(), any("name"), any("index") = nb::none());
  bind_final<GlobalVarExprNode, Expr>(module, "GlobalVarExprNode", "A global, or else a builtin.")
      .def(One(), any("name"));
  bind_final<AttributeExprNode, Expr>(module, "AttributeExprNode", "`getattr(expr, name)`.")
      .def(Two(), any("expr"), any("name"));
  bind_final<ItemExprNode, Expr>(module, "ItemExprNode", "`expr[key_expr]`.")
      .def(Two(), any("expr"), any("key_expr"));
  bind_final<BinaryExprNode, Expr>(module, "BinaryExprNode", "`lhs op rhs`, as in Python.")
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), any("lhs"), any("rhs"), any("op"));
  bind_final<UnaryExprNode, Expr>(module, "UnaryExprNode", "One of `+ - ~ not ! bool`.")
      .def(Two(), any("expr"), any("op"));
}

} // namespace sot
