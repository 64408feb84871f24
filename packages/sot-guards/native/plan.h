// A trie compiled for lookup: instructions that each know where to go on a pass and on a miss.
//
// A depth-first walk may meet a later chain before an earlier one, so the walk goes on after a
// hit, but only into branches that hold an earlier chain. Usually there is none, and it stops.
#pragma once

#include "sot_guards_api.h"
#include "trie.h"

#include <memory>

namespace sot {

// A plan has the working memory of one lookup, so only one lookup may use it at a time.
class Plan {
public:
  explicit Plan(const Trie &trie);

  // The first chain that holds, SOT_GUARDS_MISS or SOT_GUARDS_ERROR. On a hit, writes the chain's
  // outputs as new references, unless `outputs` is null.
  int lookup(const Frame &frame, PyObject **outputs, Py_ssize_t *n_outputs);

  size_t n_chains() const { return n_chains_; }

  std::unique_ptr<Plan> next_idle;

private:
  struct Instruction;

  // Sibling guards on one operand, found by the key of its value.
  struct Switch {
    struct Entry {
      uint64_t key;
      Instruction *target; // null in an empty entry
    };
    Entry &find(uint64_t key);

    uint64_t (*key_of)(PyObject *);
    std::vector<Entry> entries; // open addressing, at most a quarter full
    size_t mask;
  };

  struct Instruction {
    enum class Kind { Guard, Node, Switch, End };
    Kind kind;
    int first_chain;
    Operand operand;
    union {
      const Guard *guard;
      const GuardNode *node;
      Switch *cases;
    };
    // Null ends the walk.
    Instruction *on_pass, *on_miss;
    Instruction *after_siblings;   // where to go once only later chains are left here
    std::vector<Operand> operands; // of a node; at an end, the outputs
  };

  Instruction compile(const Trie &trie, const Trie::Branch &branch);
  Instruction *link_children(const Trie::Branch &parent, Instruction *after);
  Instruction *add_switch(const std::vector<Instruction *> &members, Instruction *after);
  bool walk(const Instruction *&best);

  size_t n_chains_;
  Evaluation evaluation_;
  std::vector<Instruction> code_; // one for each branch, and then the switches
  std::vector<std::unique_ptr<Switch>> switches_;
  std::vector<PyObject *> values_; // the operands of the current node
  Instruction *start_;
};

} // namespace sot
