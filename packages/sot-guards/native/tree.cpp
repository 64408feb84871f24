#include "tree.h"

#include "plan.h"
#include "text.h"

#include <utility>

namespace sot {
namespace {

// Says why chains miss, evaluating each expression once for all of them.
class Explainer {
public:
  Explainer(const Trie &trie, const Frame &frame) : trie_(trie), evaluation_(trie.exprs, frame) {}

  // The reason, or nothing if the chain holds.
  std::optional<std::string> why_missed(size_t index) {
    Trie::Chain chain = trie_.chains[index]; // copied, as user code may add to the trie
    for (size_t i = 0; i < chain.nodes.size(); ++i) {
      std::vector<Operand> operands = trie_.checks[chain.checks[i]].operands;
      if (auto reason = why_failed(*chain.nodes[i], operands))
        return chain.nodes[i]->text() + " " + *reason;
    }
    for (size_t i = 0; i < chain.outputs.size(); ++i)
      if (!evaluation_.value(chain.outputs[i])) {
        std::string reason = failed_expression();
        return "output " + chain.output_exprs[i]->text() + " " + reason;
      }
    return {};
  }

private:
  std::optional<std::string> why_failed(const GuardNode &node,
                                        const std::vector<Operand> &operands) {
    std::vector<PyObject *> values(operands.size());
    if (!evaluation_.values(operands, values.data()))
      return failed_expression();
    int status = node.test(std::vector(values).data());
    if (status > 0)
      return {};
    if (status < 0)
      return "raised " + take_error_text();
    return values.empty() ? "is false" : "is false for " + join(values, show);
  }

  std::string failed_expression() {
    std::string &error = errors_[evaluation_.failed_step()];
    if (PyErr_Occurred())
      error = take_error_text();
    return "raised " + error;
  }

  const Trie &trie_;
  Evaluation evaluation_;
  std::unordered_map<uint32_t, std::string> errors_; // by step
};

class GuardTree : public Part {
public:
  explicit GuardTree(nb::handle chains) {
    for (const nb::object &chain : items_of(chains, kMaxValueItems, "the list of chains"))
      add_chain(chain, nb::tuple());
  }

  int add_chain(nb::handle chain, nb::handle outputs) {
    std::vector<nb::object> node_objects = items_of(chain, kMaxChainLength, "a chain");
    std::vector<nb::object> expr_objects =
        items_of(outputs, kMaxChainLength, "the list of outputs");
    if (node_objects.empty())
      fail(PyExc_ValueError, "a chain cannot be empty; DummyGuardNode() always holds");
    std::vector<const GuardNode *> nodes;
    for (const nb::object &object : node_objects) {
      const GuardNode *node = nodes.emplace_back(&unwrap<GuardNode>(object, "a chain's node"));
      if (!node->next().empty() || node->return_cache_index)
        fail(PyExc_ValueError, "a chain's node cannot have next_guard_nodes or a "
                               "return_cache_index: the tree makes its own links");
    }
    std::vector<const Expr *> exprs;
    for (const nb::object &object : expr_objects)
      exprs.push_back(&unwrap<Expr>(object, "an output"));

    held_.insert(held_.end(), node_objects.begin(), node_objects.end());
    held_.insert(held_.end(), expr_objects.begin(), expr_objects.end());
    max_outputs_ = std::max(max_outputs_, exprs.size());
    idle_.reset();
    return trie_.add_chain(nodes, exprs);
  }

  // A lookup takes a plan for itself, so user code in a check may look up or add chains.
  int lookup(const Frame &frame, PyObject **outputs = nullptr, Py_ssize_t *n_outputs = nullptr) {
    Plan *plan = idle_ ? idle_.release() : new Plan(trie_);
    idle_.swap(plan->next_idle);
    int result = plan->lookup(frame, outputs, n_outputs);
    if (plan->n_chains() == size()) {
      idle_.swap(plan->next_idle);
      idle_.reset(plan);
    } else {
      delete plan;
    }
    return result;
  }

  nb::object lookup_with_outputs(nb::handle proxy) {
    std::vector<PyObject *> outputs(max_outputs_ + 1); // never null
    Py_ssize_t n_outputs = 0;
    int index = lookup(frame_of(proxy), outputs.data(), &n_outputs);
    if (index == SOT_GUARDS_ERROR)
      throw nb::python_error();
    if (index == SOT_GUARDS_MISS)
      return nb::none();
    PyObject *values = PyTuple_New(n_outputs);
    for (Py_ssize_t i = 0; i < n_outputs; ++i) {
      if (values)
        PyTuple_SET_ITEM(values, i, outputs[i]);
      else
        Py_DECREF(outputs[i]);
    }
    return nb::make_tuple(index, own(values));
  }

  nb::list explain(nb::handle proxy) const {
    size_t n_chains = size();
    Explainer explainer(trie_, frame_of(proxy));
    nb::list reasons;
    for (size_t index = 0; index < n_chains; ++index) {
      std::optional<std::string> reason = explainer.why_missed(index);
      reasons.append(reason ? nb::object(to_python(*reason)) : nb::none());
    }
    return reasons;
  }

  // The trie as fresh linked nodes, so that nothing done to them reaches the tree.
  std::vector<nb::object> linked_roots() const {
    std::vector<Trie::Branch> branches = trie_.branches; // an allocation may run a finaliser
    std::vector<nb::object> copies(branches.size()), roots;
    for (size_t at = 0; at < branches.size(); ++at) {
      for (int child : branches[at].children) {
        if (int check = branches[child].check; check != Trie::Branch::kEnd) {
          copies[child] = trie_.checks[check].node->unlinked_copy();
          if (at == 0)
            roots.push_back(copies[child]);
          else
            node_of(copies[at]).append_next(copies[child]);
        } else if (GuardNode &last = node_of(copies[at]); !last.return_cache_index) {
          last.return_cache_index = branches[child].first_chain;
        }
      }
    }
    return roots;
  }

  size_t size() const { return trie_.chains.size(); }

  void clear() override {
    idle_.reset();
    trie_ = Trie();
    std::exchange(held_, {});
  }

private:
  Trie trie_;
  std::unique_ptr<Plan> idle_; // a list of current plans that no lookup is using
  size_t max_outputs_ = 0;
};

PyObject *lookup_frame(PyObject *self, PyObject *proxy) {
  int index = protect<int>(SOT_GUARDS_ERROR, [&] {
    return unwrap<GuardTree>(self, "the tree").lookup(frame_of(proxy));
  });
  if (index >= 0)
    return PyLong_FromLong(index);
  return index == SOT_GUARDS_MISS ? Py_NewRef(Py_None) : nullptr;
}

PyMethodDef lookup_method = {"lookup", lookup_frame, METH_O,
                             "lookup($self, frame, /)\n--\n\n"
                             "The index of the first chain that holds, or None."};

} // namespace

int lookup_slots(PyObject *tree, PyObject *const *slots, Py_ssize_t n_slots, PyObject **outputs,
                 Py_ssize_t *n_outputs) {
  return protect<int>(SOT_GUARDS_ERROR, [&] {
    return unwrap<GuardTree>(tree, "the tree").lookup({slots, size_t(n_slots)}, outputs, n_outputs);
  });
}

void bind_tree(nb::module_ &module) {
  auto tree = bind_final<GuardTree>(
      module, "GuardTree", "Chains of guard nodes, merged by structure and looked up together.");
  bind_fast_method(tree, &lookup_method);
  tree.def(nb::init<nb::handle>(), any("chains") = nb::tuple())
      .def("add_guard_chain", &GuardTree::add_chain, any("chain"), any("outputs") = nb::tuple(),
           "Adds a chain and gives its index. A hit hands over the values of `outputs`.")
      .def("lookup_with_outputs", &GuardTree::lookup_with_outputs, any("frame"),
           "The index and the outputs of the first chain that holds, or None.")
      .def("explain", &GuardTree::explain, any("frame"),
           "For each chain, why it misses, or None if it holds.")
      .def(
          "get_guard_nodes",
          [](const GuardTree &self) {
            nb::list roots;
            for (const nb::object &root : self.linked_roots())
              roots.append(root);
            return roots;
          },
          "Copies of the root nodes, linked as the tree has merged them.")
      .def("stringify",
           [](const GuardTree &self) { return to_python(stringify_nodes(self.linked_roots())); })
      .def_prop_ro("chain_count", &GuardTree::size);
}

} // namespace sot
