// Nodes linked by hand. A tree keeps links of its own: see tree.cpp.
#include "node.h"

#include "evaluation.h"
#include "text.h"

#include <utility>

namespace sot {
namespace {

// The nodes that some roots lead to, frozen so that user code cannot relink them in mid-walk.
struct NodeGraph {
  struct Vertex {
    nb::object node;
    size_t depth;
    std::vector<size_t> next;
  };

  explicit NodeGraph(const std::vector<nb::object> &starts) {
    for (const nb::object &start : starts)
      roots.push_back(number(start, 1));
    for (size_t at = 0; at < vertices.size(); ++at) {
      for (const nb::object &node : node_of(vertices[at].node).next()) {
        size_t target = number(node, vertices[at].depth + 1);
        vertices[at].next.push_back(target);
      }
    }
  }

  size_t number(nb::handle node, size_t depth) {
    auto [entry, is_new] = numbers.emplace(&node_of(node), vertices.size());
    if (is_new && depth > kMaxChainLength)
      fail(PyExc_ValueError,
           "guard nodes are nested deeper than the limit of " + std::to_string(kMaxChainLength));
    if (is_new)
      vertices.push_back({nb::borrow(node), depth, {}});
    return entry->second;
  }

  std::vector<Vertex> vertices;
  std::vector<size_t> roots;
  std::unordered_map<const GuardNode *, size_t> numbers;
};

nb::object index_to_python(std::optional<int64_t> index) {
  return index ? nb::object(nb::int_(*index)) : nb::none();
}

nb::object lookup_linked(nb::handle start, nb::handle proxy) {
  unwrap<GuardNode>(start, "the node");
  NodeGraph graph({nb::borrow(start)});
  ExprTable table;
  std::vector<std::vector<Operand>> operands;
  for (const NodeGraph::Vertex &vertex : graph.vertices)
    operands.push_back(table.add(node_of(vertex.node).operands));
  Evaluation evaluation(table, frame_of(proxy));

  std::vector<bool> tried(graph.vertices.size());
  std::vector<PyObject *> values;
  for (std::vector<size_t> pending = graph.roots; !pending.empty();) {
    size_t at = pending.back();
    pending.pop_back();
    if (tried[at])
      continue;
    tried[at] = true;
    const NodeGraph::Vertex &vertex = graph.vertices[at];
    const GuardNode &node = node_of(vertex.node);
    values.resize(operands[at].size());
    int status = evaluation.values(operands[at], values.data()) ? node.test(values.data()) : -1;
    if (status < 0 && !forgive_error())
      throw nb::python_error();
    if (status > 0 && node.return_cache_index)
      return index_to_python(node.return_cache_index);
    if (status > 0)
      pending.insert(pending.end(), vertex.next.rbegin(), vertex.next.rend());
  }
  return nb::none();
}

nb::str stringify_linked(nb::handle start) {
  unwrap<GuardNode>(start, "the node");
  return to_python(stringify_nodes({nb::borrow(start)}));
}

} // namespace

GuardNode::~GuardNode() {
  for (nb::object &node : take_next()) // ~Part releases without recursion
    held_.push_back(std::move(node));
}

void GuardNode::add_operand(nb::handle expr) {
  operands.push_back(&unwrap<Expr>(expr, "an operand"));
  hold(expr);
}

std::string GuardNode::text() const {
  std::string expected = expectation();
  const char *separator = expected.empty() || operands.empty() ? "" : ", ";
  return class_name() + ("(" + expected) + separator +
         join(operands, [](const Expr *expr) { return expr->text(); }) + ")";
}

void GuardNode::append_next(nb::handle node) {
  next_.push_back(nb::borrow(node));
  ++node_of(node).n_parents_;
}

std::vector<nb::object> GuardNode::take_next() {
  for (const nb::object &node : next_)
    --node_of(node).n_parents_;
  return std::exchange(next_, {});
}

void GuardNode::set_next(nb::handle iterable) {
  std::vector<nb::object> nodes = items_of(iterable, kMaxChainLength, "next_guard_nodes");
  bool is_cyclic = false;
  for (const nb::object &node : nodes)
    is_cyclic |= &unwrap<GuardNode>(node, "a next node") == this;
  // With no parent, only a direct link can lead back. That keeps building a long line linear.
  if (is_cyclic || (n_parents_ > 0 && NodeGraph(nodes).numbers.count(this)))
    fail(PyExc_ValueError, "next_guard_nodes would lead back to this node, making a cycle");
  std::vector<nb::object> replaced = take_next();
  for (const nb::object &node : nodes)
    append_next(node);
}

void GuardNode::set_return_cache_index(nb::handle index) {
  if (index.is_none())
    return return_cache_index.reset();
  int64_t number = integer_of(index, "return_cache_index");
  if (number < 0)
    fail(PyExc_ValueError, "return_cache_index cannot be negative");
  return_cache_index = number;
}

int GuardNode::traverse(visitproc visit, void *arg) const {
  for (const nb::object &node : next_)
    Py_VISIT(node.ptr());
  return Part::traverse(visit, arg);
}

std::string stringify_nodes(const std::vector<nb::object> &roots) {
  struct Line {
    size_t vertex, indent;
    bool starts_branch;
  };
  NodeGraph graph(roots);
  std::vector<Line> pending;
  auto schedule = [&pending](const std::vector<size_t> &vertices, size_t indent) {
    bool forks = vertices.size() > 1;
    for (auto vertex = vertices.rbegin(); vertex != vertices.rend(); ++vertex)
      pending.push_back({*vertex, indent + (forks ? 2 : 0), forks});
  };
  schedule(graph.roots, 0);

  std::string text;
  std::vector<bool> shown(graph.vertices.size());
  while (!pending.empty()) {
    Line line = pending.back();
    pending.pop_back();
    const NodeGraph::Vertex &vertex = graph.vertices[line.vertex];
    const GuardNode &node = node_of(vertex.node);
    text += text.empty() ? "" : "\n";
    text += line.starts_branch ? std::string(line.indent - 2, ' ') + "- "
                               : std::string(line.indent, ' ');
    text += node.text();
    if (node.return_cache_index)
      text += " -> " + std::to_string(*node.return_cache_index);
    if (!shown[line.vertex])
      schedule(vertex.next, line.indent);
    else if (!vertex.next.empty())
      text += " (continues as above)";
    shown[line.vertex] = true;
  }
  return text;
}

void bind_node_base(nb::module_ &module) {
  bind_class<GuardNode>(module, "GuardNodeBase", "A check on a frame, and what follows it.")
      .def("lookup", lookup_linked, any("frame"),
           "None if the check fails. Else `return_cache_index` if it is set, or the first\n"
           "answer among the next nodes.")
      .def("stringify", stringify_linked, "This node and those that follow it, one to a line.")
      .def("__repr__", [](const GuardNode &self) { return to_python(self.text()); })
      .def_prop_rw(
          "next_guard_nodes",
          [](const GuardNode &self) {
            nb::list nodes;
            for (const nb::object &node : self.next())
              nodes.append(node);
            return nodes;
          },
          &GuardNode::set_next, nb::for_setter(any("nodes")))
      .def_prop_rw(
          "return_cache_index",
          [](const GuardNode &self) { return index_to_python(self.return_cache_index); },
          &GuardNode::set_return_cache_index, nb::for_setter(any("index")));
}

} // namespace sot
