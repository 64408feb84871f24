#include "chain.h"

#include <algorithm>
#include <utility>

#include "exports.h"
#include "memory.h"
#include "operands.h"

namespace {

// Below this, the arrays stay in the second-level cache anyway.
constexpr int64_t kLeastChainBytes = 1 << 20;

// Results are whole arrays of the chain, with the step's own shape.
void read_step(Step &step, const ChainArray *arrays) {
  const Plan &plan = *step.plan;
  const int64_t *shape = step.arguments;
  step.scalars = read_operands(plan, step.arguments, step.operands);
  for (int slot = plan.n_loads + plan.n_stores; slot < plan.n_operands; ++slot) {
    int64_t strides[kMaxRank], stride = plan.itemsizes[slot];
    for (int axis = plan.ndim - 1; axis >= 0; stride *= shape[axis--])
      strides[axis] = stride;
    set_operand(step.operands[slot], plan.itemsizes[slot], arrays[step.roots[slot]].data, plan.ndim,
                shape, strides);
  }
  step.witnesses.emplace(plan, step.scalars);
}

Status run_alone(const Chain &chain, Step &step) {
  for (int slot = 0; slot < step.plan->n_operands; ++slot) {
    if (const int64_t root = step.roots[slot]; root != kOutside) {
      char *&data = step.operands[slot].data;
      data = chain.homes[root].memory + (data - chain.arrays[root].data);
    }
  }
  char *totals = step.plan->reduction ? chain.homes[step.totals_root()].memory : nullptr;
  return run_kernel(*step.plan, step.arguments, step.operands, step.scalars, totals,
                    *step.witnesses);
}

// Gives memory to the temporaries that some steps are the first to use.
bool back_arrays(Chain &chain, int first, int end, const Segment *segment) {
  for (size_t i = 0; i < chain.homes.size(); ++i) {
    const ChainArray &array = chain.arrays[i];
    Home &home = chain.homes[i];
    const bool is_new = home.first_step >= first && home.first_step < end;
    if (array.unbacked && is_new && !(segment && segment->keeps_to_blocks(i)) &&
        !(home.memory = allocate_buffer(array.rows * array.row_bytes)))
      return false;
  }
  return true;
}

void release_arrays(Chain &chain, int end) {
  for (size_t i = 0; i < chain.homes.size(); ++i)
    if (Home &home = chain.homes[i]; chain.arrays[i].unbacked && home.last_step < end)
      release_buffer(std::exchange(home.memory, nullptr));
}

Status run_steps(Chain &chain, bool is_large) {
  Status status = kDone;
  for (int first = 0, end; first < chain.n_steps && status == kDone; first = end) {
    std::optional<Segment> segment;
    if (is_large && segment.emplace(chain, first).end() == first + 1)
      segment.reset();
    end = segment ? segment->end() : first + 1;
    if (!back_arrays(chain, first, end, segment ? &*segment : nullptr))
      status = kRefused;
    else
      status = segment ? segment->run() : run_alone(chain, chain.steps[first]);
    release_arrays(chain, status == kDone ? end : chain.n_steps);
  }
  return status;
}

} // namespace

int64_t sot_launch_chain(const ChainArray *arrays, int64_t n_arrays, const ChainStep *given,
                         int64_t n_steps) {
  Step steps[kMaxSteps];
  Chain chain{arrays, std::vector<Home>(n_arrays), steps, static_cast<int>(n_steps)};
  int64_t bytes = 0, n_operands = 0;
  for (int64_t i = 0; i < n_arrays; ++i) {
    bytes += arrays[i].rows * arrays[i].row_bytes;
    chain.homes[i].memory = arrays[i].unbacked ? nullptr : arrays[i].data;
  }
  for (int i = 0; i < n_steps; ++i) {
    if (element_count(given[i].plan->ndim, given[i].arguments) < 0)
      return kRefused;
    n_operands += given[i].plan->n_operands;
  }
  char *table = allocate_buffer(n_operands * sizeof(Operand));
  if (!table)
    return kRefused;
  Operand *operands = reinterpret_cast<Operand *>(table);
  for (int i = 0; i < n_steps; operands += given[i++].plan->n_operands) {
    Step &step = steps[i];
    static_cast<ChainStep &>(step) = given[i];
    step.operands = operands;
    read_step(step, arrays);
    for (int slot = 0; slot < step.plan->n_operands + step.plan->reduction.has_value(); ++slot) {
      if (step.roots[slot] != kOutside) {
        Home &home = chain.homes[step.roots[slot]];
        home.first_step = std::min(home.first_step, i);
        home.last_step = i;
      }
    }
  }

  Status status = run_steps(chain, bytes >= kLeastChainBytes);
  release_buffer(table);
  for (int i = 0; i < n_steps; ++i)
    if (!steps[i].witnesses->finish(status == kDone))
      status = kFailed;
  return status;
}
SOT_EXPORT(sot_launch_chain);
