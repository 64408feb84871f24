#include "plan.h"

#include "value_key.h"

#include <algorithm>
#include <climits>
#include <map>

namespace sot {
namespace {

constexpr size_t kMinSwitchSize = 4; // fewer siblings are quicker to try in turn

} // namespace

Plan::Switch::Entry &Plan::Switch::find(uint64_t key) {
  for (size_t at = mix(key, key >> 32);; ++at)
    if (Entry &entry = entries[at & mask]; !entry.target || entry.key == key)
      return entry;
}

Plan::Plan(const Trie &trie) : n_chains_(trie.chains.size()), evaluation_(trie.exprs) {
  size_t n_branches = trie.branches.size();
  code_.reserve(n_branches + n_branches / kMinSwitchSize); // instructions point at each other
  code_.emplace_back();
  for (size_t i = 1; i < n_branches; ++i) {
    code_.push_back(compile(trie, trie.branches[i]));
    values_.resize(std::max(values_.size(), code_.back().operands.size()));
  }
  // Parents come first, so a branch knows its own way out before its children need it.
  start_ = link_children(trie.branches[0], nullptr);
  for (size_t i = 1; i < n_branches; ++i) {
    Instruction &step = code_[i];
    if (step.kind != Instruction::Kind::End) {
      step.on_pass = link_children(trie.branches[i], step.on_miss);
      continue;
    }
    step.on_pass = step.on_miss;
    while (step.on_pass && step.on_pass->first_chain >= step.first_chain)
      step.on_pass = step.on_pass->after_siblings;
  }
}

Plan::Instruction Plan::compile(const Trie &trie, const Trie::Branch &branch) {
  Instruction step{};
  step.first_chain = branch.first_chain;
  if (branch.check == Trie::Branch::kEnd) {
    step.kind = Instruction::Kind::End;
    step.operands = trie.chains[branch.first_chain].outputs;
  } else if (const Trie::Check &check = trie.checks[branch.check]; check.node->guard) {
    step.kind = Instruction::Kind::Guard;
    step.guard = check.node->guard;
    step.operand = check.operands[0];
  } else {
    step.kind = Instruction::Kind::Node;
    step.node = check.node;
    step.operands = check.operands;
  }
  return step;
}

// Lines up the children, so that each one's miss leads to the next, and gives the first.
Plan::Instruction *Plan::link_children(const Trie::Branch &parent, Instruction *after) {
  using Family = std::pair<uint32_t, uintptr_t>; // an operand, and a way to make its key
  auto family_of = [](const Instruction &step) -> Family {
    if (step.kind != Instruction::Kind::Guard || !step.guard->dispatch.key_of)
      return {};
    return {step.operand.step, reinterpret_cast<uintptr_t>(step.guard->dispatch.key_of)};
  };
  std::map<Family, std::vector<Instruction *>> families;
  if (parent.children.size() >= kMinSwitchSize)
    for (int child : parent.children)
      if (Family family = family_of(code_[child]); family != Family{})
        families[family].push_back(&code_[child]);

  Instruction *next = after;
  for (auto child = parent.children.rbegin(); child != parent.children.rend(); ++child) {
    Instruction *step = &code_[*child];
    auto family = families.find(family_of(*step));
    if (family != families.end() && family->second.size() >= kMinSwitchSize) {
      if (step != family->second.front()) // the switch takes its first member's place
        continue;
      step = add_switch(family->second, next);
    }
    step->on_miss = next;
    step->after_siblings = after;
    next = step;
  }
  return next;
}

// The switch only chooses candidates. Each still runs its guard, so equal keys do no harm.
Plan::Instruction *Plan::add_switch(const std::vector<Instruction *> &members, Instruction *after) {
  size_t size = 1;
  while (size < 4 * members.size())
    size *= 2;
  Switch &cases = *switches_.emplace_back(new Switch{members.front()->guard->dispatch.key_of,
                                                     std::vector<Switch::Entry>(size), size - 1});
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    uint64_t key = (*member)->guard->dispatch.key;
    Switch::Entry &entry = cases.find(key);
    (*member)->on_miss = entry.target ? entry.target : after;
    (*member)->after_siblings = after;
    entry = {key, *member};
  }
  Instruction &step = code_.emplace_back();
  step.kind = Instruction::Kind::Switch;
  step.first_chain = members.front()->first_chain;
  step.operand = members.front()->operand;
  step.cases = &cases;
  return &step;
}

// Finds the end of the first chain that holds. False if an exception must pass through.
inline bool Plan::walk(const Instruction *&best) {
  using Kind = Instruction::Kind;
  int bound = INT_MAX;
  for (const Instruction *step = start_; step;) {
    if (step->first_chain >= bound) {
      step = step->after_siblings;
      continue;
    }
    int status = -1;
    if (NB_LIKELY(step->kind == Kind::Guard)) {
      if (PyObject *value = evaluation_.value(step->operand))
        status = step->guard->test(value);
    } else if (step->kind == Kind::Switch) {
      if (PyObject *value = evaluation_.value(step->operand)) {
        const Instruction *target = step->cases->find(step->cases->key_of(value)).target;
        step = target ? target : step->on_miss;
        continue;
      }
    } else if (evaluation_.values(step->operands, values_.data())) {
      if (step->kind == Kind::Node) {
        status = step->node->test(values_.data());
      } else {
        status = 1;
        best = step;
        bound = step->first_chain;
      }
    }
    if (NB_LIKELY(status > 0))
      step = step->on_pass;
    else if (status == 0 || forgive_error())
      step = step->on_miss;
    else
      return false;
  }
  return true;
}

int Plan::lookup(const Frame &frame, PyObject **outputs, Py_ssize_t *n_outputs) {
  evaluation_.frame = frame;
  const Instruction *end = nullptr;
  int result = !walk(end) ? SOT_GUARDS_ERROR : end ? end->first_chain : SOT_GUARDS_MISS;
  if (result >= 0 && outputs) {
    for (Operand output : end->operands) // the walk has computed them
      *outputs++ = Py_NewRef(evaluation_.value(output));
    *n_outputs = end->operands.size();
  }
  evaluation_.reset();
  return result;
}

} // namespace sot
