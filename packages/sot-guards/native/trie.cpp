#include "trie.h"

namespace sot {

int Trie::add_check(const GuardNode &node) {
  std::vector<Operand> operands = exprs.add(node.operands);
  Signature structure = node.structure();
  for (Operand operand : operands)
    structure.add(operand.step);
  auto found = check_numbers_.find(structure.bytes());
  if (found != check_numbers_.end())
    return found->second;
  checks.push_back({&node, std::move(operands)});
  return check_numbers_[structure.bytes()] = checks.size() - 1;
}

int Trie::add_branch(int parent, int check, int chain) {
  branches.push_back({check, chain, {}});
  return branches[parent].children.emplace_back(branches.size() - 1);
}

int Trie::add_chain(const std::vector<const GuardNode *> &nodes,
                    const std::vector<const Expr *> &outputs) {
  Chain chain{nodes, {}, outputs, exprs.add(outputs)};
  for (const GuardNode *node : nodes)
    chain.checks.push_back(add_check(*node));
  int index = chains.size(), at = 0;
  for (int check : chains.emplace_back(std::move(chain)).checks) {
    int &child = branch_numbers_[uint64_t(at) << 32 | check];
    if (child == 0)
      child = add_branch(at, check, index);
    at = child;
  }
  add_branch(at, Branch::kEnd, index);
  return index;
}

} // namespace sot
