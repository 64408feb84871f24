// Chains of checks, with equal expressions, equal checks and common prefixes merged.
#pragma once

#include "evaluation.h"
#include "node.h"

namespace sot {

// Only ever grows. The caller keeps the nodes and the expressions alive.
struct Trie {
  struct Check {
    const GuardNode *node;
    std::vector<Operand> operands;
  };

  // A check at one place in the trie, or the end of a chain.
  struct Branch {
    static constexpr int kEnd = -1;
    int check;
    int first_chain;           // the lowest that passes through here
    std::vector<int> children; // in order of `first_chain`, and numbered after their parent
  };

  struct Chain {
    std::vector<const GuardNode *> nodes;
    std::vector<int> checks;
    std::vector<const Expr *> output_exprs;
    std::vector<Operand> outputs;
  };

  int add_chain(const std::vector<const GuardNode *> &nodes,
                const std::vector<const Expr *> &outputs);

  ExprTable exprs;
  std::vector<Check> checks;
  std::vector<Branch> branches{{Branch::kEnd, 0, {}}}; // the first is the root
  std::vector<Chain> chains;

private:
  int add_check(const GuardNode &node);
  int add_branch(int parent, int check, int chain);

  std::unordered_map<std::string, int> check_numbers_;
  std::unordered_map<uint64_t, int> branch_numbers_; // by parent and check
};

} // namespace sot
