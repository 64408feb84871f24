// A block's rows of one array may need rows beyond the block from an earlier step, as in a stencil.
// Neighbouring blocks then both compute those, so that no thread waits for another.
#include <alloca.h>

#include <algorithm>

#include "chain.h"
#include "gil.h"
#include "memory.h"
#include "overlap.h"
#include "reduce.h"
#include "stores.h"

namespace {

constexpr int64_t kBlockBytes = 256 * 1024, kLargestBlockBytes = 1024 * 1024;
constexpr int64_t kRowsPerSharedRow = 8;
constexpr int64_t kBlocksPerThread = 3;
constexpr Margins kUnused = {INT64_MAX / 2, INT64_MIN / 2};

void widen(Margins &margins, Margins other, int64_t shift) {
  margins = {std::min(margins.low, other.low + shift), std::max(margins.high, other.high + shift)};
}

Region region_of(const Step &step, int slot) {
  const Operand &operand = step.operands[slot];
  return {reinterpret_cast<int64_t>(operand.data), operand.itemsize, step.plan->ndim,
          step.arguments, operand.strides};
}

// The array's row in which the operand's first lies, if each next one lies in the next; or -1.
int64_t first_row(const Step &step, const Operand &operand, const ChainArray &array) {
  if ((operand.rolled && operand.starts[0] != 0) ||
      (step.rows() > 1 && operand.strides[0] != array.row_bytes))
    return -1;
  int64_t lowest = operand.data - array.data, highest = lowest;
  for (int axis = 1; axis < step.plan->ndim; ++axis)
    (operand.strides[axis] < 0 ? lowest : highest) +=
        operand.strides[axis] * (step.arguments[axis] - 1);
  return lowest / array.row_bytes == highest / array.row_bytes ? lowest / array.row_bytes : -1;
}

} // namespace

Segment::Segment(const Chain &chain, int first) : chain_(chain), first_(first), end_(first) {
  while (end_ < chain.n_steps && !has_stored_outside_ && admit(end_))
    ++end_;
  while (end_ > first + 1 && !(find_margins() && choose_blocks()))
    --end_;
  end_ = std::max(end_, first + 1);
}

bool Segment::owns(int64_t array) const {
  return array != kOutside && chain_.homes[array].first_step >= first_;
}

bool Segment::keeps_to_blocks(int64_t array) const {
  return owns(array) && chain_.arrays[array].unbacked && chain_.homes[array].last_step < end_;
}

bool Segment::overwrites_a_load(int index, int slot) const {
  const Region written = region_of(chain_.steps[index], slot);
  for (const Step *step = chain_.steps + first_; step != chain_.steps + index; ++step)
    for (int load = 0; load < step->plan->n_loads; ++load)
      if (!surely_disjoint(written, region_of(*step, load)))
        return true;
  return false;
}

bool Segment::admit(int index) {
  const Step &step = chain_.steps[index];
  const Plan &plan = *step.plan;
  int order[kMaxRank];
  if (plan.foreign || element_count(plan.ndim, step.arguments) == 0 ||
      choose_walk(plan, step.arguments, step.operands, order))
    return false;
  const bool may_refuse = std::any_of(chain_.steps + first_, chain_.steps + index + 1,
                                      [](const Step &each) { return each.plan->may_refuse; });
  Walk &walk = walks_[index];
  walk.offsets.assign(plan.n_operands + 1, 0);
  for (int slot = 0; slot < plan.n_operands; ++slot) {
    const int64_t root = step.roots[slot];
    if (owns(root)) {
      if ((walk.offsets[slot] = first_row(step, step.operands[slot], chain_.arrays[root])) < 0)
        return false;
    } else if (slot >= plan.n_loads) {
      if ((may_refuse && root == kOutside) || overwrites_a_load(index, slot))
        return false;
      has_stored_outside_ = true;
    }
  }
  walk.operands.assign(step.operands, step.operands + plan.n_operands);
  walk.space.emplace(plan.ndim, step.arguments, order, walk.operands.data(), plan.n_operands);
  auto *deferred = static_cast<DeferredStore *>(alloca(plan.n_stores * sizeof(DeferredStore)));
  return Stores(plan, *walk.space, walk.operands.data(), deferred, false).are_direct();
}

// Goes backwards, since a step must make every row that a later one uses. False if blocks would
// share rows that change in place.
bool Segment::find_margins() {
  windows_.assign(chain_.homes.size(), kUnused);
  rows_ = 0;
  for (int index = end_ - 1; index >= first_; --index) {
    const Step &step = chain_.steps[index];
    const int n_loads = step.plan->n_loads;
    const int n_arrays = step.plan->n_operands + step.plan->reduction.has_value();
    Walk &walk = walks_[index];
    // A step's own share of the rows goes by where it stores them.
    const int64_t start = walk.offsets[n_loads];
    walk.margins = {-start, -start};
    rows_ = std::max(rows_, start + step.rows());
    for (int slot = n_loads; slot < n_arrays; ++slot)
      if (owns(step.roots[slot]))
        widen(walk.margins, windows_[step.roots[slot]], -walk.offsets[slot]);
    for (int slot = 0; slot < n_arrays; ++slot)
      if (owns(step.roots[slot]))
        widen(windows_[step.roots[slot]], walk.margins, walk.offsets[slot]);
  }
  for (int index = first_; index < end_; ++index) {
    const Step &step = chain_.steps[index];
    for (int slot = step.plan->n_loads; slot < step.plan->n_loads + step.plan->n_stores; ++slot) {
      const int64_t root = step.roots[slot];
      const Margins used = owns(root) ? windows_[root] : walks_[index].margins;
      if (!keeps_to_blocks(root) && used.low != used.high)
        return false;
    }
    // So do totals, and the results of those of NumPy's loops that mend some lanes afterwards.
    const Plan &plan = *step.plan;
    const int end = plan.n_operands + plan.reduction.has_value();
    for (int slot = plan.calls.empty() ? plan.n_operands : plan.n_loads; slot < end; ++slot)
      if (const Margins own = walks_[index].margins;
          own.low != own.high && !keeps_to_blocks(step.roots[slot]))
        return false;
  }
  return true;
}

bool Segment::choose_blocks() {
  int64_t row_bytes = 0, widest = 0, shared_rows = 0;
  for (size_t i = 0; i < windows_.size(); ++i) {
    if (windows_[i].low <= windows_[i].high) {
      row_bytes += chain_.arrays[i].row_bytes;
      widest = std::max(widest, chain_.arrays[i].row_bytes);
      shared_rows = std::max(shared_rows, windows_[i].high - windows_[i].low);
    }
  }
  if (row_bytes == 0)
    return false;
  row_bytes += widest; // for what the steps read from outside
  double cost = 0;
  for (int index = first_; index < end_; ++index)
    cost += walks_[index].space->size * chain_.steps[index].plan->cost;
  division_ = Division(cost);

  block_rows_ = std::max({kBlockBytes / row_bytes, kRowsPerSharedRow * shared_rows, int64_t{1}});
  if (block_rows_ > 512)
    block_rows_ &= -64; // whole vectors and cache lines, even if a row is one item
  const int64_t blocks = (rows_ - 1) / block_rows_ + 1;
  division_.chunks = std::min(division_.chunks, blocks);
  return block_rows_ <= kLargestBlockBytes / row_bytes &&
         blocks >= kBlocksPerThread * division_.participants;
}

bool Segment::run_block(int64_t block, char *memory) {
  const int64_t top = block * block_rows_;
  const auto origin = [&](int64_t root) {
    if (!keeps_to_blocks(root))
      return chain_.homes[root].memory;
    return memory + places_[root] - (top + windows_[root].low) * chain_.arrays[root].row_bytes;
  };
  int most_operands = 0;
  for (int index = first_; index < end_; ++index)
    most_operands = std::max(most_operands, chain_.steps[index].plan->n_operands);
  auto *operands = static_cast<Operand *>(alloca(most_operands * sizeof(Operand)));

  for (int index = first_; index < end_; ++index) {
    Step &step = chain_.steps[index];
    const Plan &plan = *step.plan;
    const Walk &walk = walks_[index];
    const int64_t row = std::max<int64_t>(top + walk.margins.low, 0);
    const int64_t end = std::min(top + block_rows_ + walk.margins.high, step.rows());
    if (row >= end)
      continue;
    for (int slot = 0; slot < plan.n_operands; ++slot) {
      operands[slot] = walk.operands[slot];
      if (const int64_t root = step.roots[slot]; root != kOutside)
        operands[slot].data = origin(root) + (operands[slot].data - chain_.arrays[root].data);
    }
    Launch launch{plan,         *walk.space, operands,        step.scalars,
                  *walk.tiling, division_,   *step.witnesses, memory + window_bytes_};
    if (plan.reduction) {
      const ReductionShape shape(plan, step.arguments);
      const int64_t each = shape.outer / step.rows();
      run_reduction(launch, shape, origin(step.totals_root()), row * each, end * each);
    } else {
      const int64_t each = walk.space->size / step.rows();
      TileRunner(launch, 0).run_range(row * each, end * each);
    }
    if (launch.has_refused())
      return false;
  }
  return true;
}

Status Segment::run() {
  for (int index = first_; index < end_; ++index) {
    Step &step = chain_.steps[index];
    Walk &walk = walks_[index];
    for (int slot = 0; slot < step.plan->n_operands; ++slot)
      walk.operands[slot].cached = keeps_to_blocks(step.roots[slot]) ||
                                   (slot < step.plan->n_loads && owns(step.roots[slot]));
    const Tiling &tiling = walk.tiling.emplace(*step.plan, *walk.space, walk.operands.data());
    if (step.plan->computes && !tiling.function)
      return PyErr_Occurred() ? kFailed : kRefused;
    const Launch launch{*step.plan, *walk.space, walk.operands.data(), step.scalars,
                        tiling,     division_,   *step.witnesses};
    scratch_bytes_ = std::max(scratch_bytes_, TileRunner::scratch_bytes(launch));
  }
  places_.resize(windows_.size());
  for (size_t i = 0; i < windows_.size(); ++i) {
    places_[i] = window_bytes_;
    if (keeps_to_blocks(i) && windows_[i].low <= windows_[i].high) {
      const int64_t rows = block_rows_ + windows_[i].high - windows_[i].low;
      // The extra lines keep the windows out of each other's cache sets.
      window_bytes_ += (rows * chain_.arrays[i].row_bytes + 3 * 64) & -64;
    }
  }
  const size_t bytes = window_bytes_ + scratch_bytes_;
  char *memory = allocate_buffer(division_.participants * bytes);
  if (!memory)
    return kRefused;

  const int64_t blocks = (rows_ - 1) / block_rows_ + 1, chunks = division_.chunks;
  std::atomic<bool> refused{false};
  {
    WithoutGil released(division_.is_long);
    in_parallel(division_, [&](Share &share) {
      for (int64_t chunk; share.next(chunk);)
        for (int64_t block = part_start(blocks, chunks, chunk);
             block < part_start(blocks, chunks, chunk + 1) && !refused; ++block)
          if (!run_block(block, memory + share.participant * bytes))
            refused = true;
    });
  }
  release_buffer(memory);
  return refused ? kRefused : kDone;
}
