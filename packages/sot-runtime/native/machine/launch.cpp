// One run of a kernel: reads its arguments, allocates its results, and starts threads.
#include "launch.h"

#include <alloca.h>

#include <algorithm>
#include <array>

#include "exports.h"
#include "gil.h"
#include "memory.h"
#include "operands.h"
#include "reduce.h"
#include "stores.h"
#include "transfer.h"

namespace {

class Launcher {
public:
  static size_t table_bytes(const Plan &plan) {
    return plan.n_operands * sizeof(Operand) + (plan.result_types.size() + 1) * sizeof(Array *);
  }

  Launcher(const Plan &plan, const int64_t *arguments, void *tables)
      : plan_(plan), shape_(arguments), n_given_(plan.n_loads + plan.n_stores),
        operands_(static_cast<Operand *>(tables)),
        arrays_(reinterpret_cast<Array **>(operands_ + plan.n_operands)),
        scalars_(read_operands(plan, arguments, operands_)) {}

  Status run(Array **results, int64_t *scalar_result) {
    const Status status = allocate_and_compute();
    for (int i = 0; i < n_arrays_; ++i) {
      if (status == kDone)
        results[i] = arrays_[i];
      else
        sot_array_release(arrays_[i]);
    }
    if (status == kDone && plan_.reduction && !plan_.reduction->gives_array)
      *scalar_result = total_;
    return status;
  }

private:
  Status allocate_and_compute() {
    if (element_count(plan_.ndim, shape_) < 0 || !allocate_results() ||
        (plan_.reduction && !allocate_totals()))
      return kRefused;
    Witnesses witnesses(plan_, scalars_);
    const Status status = run_kernel(plan_, shape_, operands_, scalars_, totals_, witnesses);
    return witnesses.finish(status == kDone) ? status : kFailed;
  }

  bool allocate_results() {
    const int count = static_cast<int>(plan_.result_types.size());
    std::vector<std::array<int, kMaxRank>> orders;
    if (!plan_.order_steps.empty() && any_out_of_order())
      orders = result_orders();
    for (int i = 0; i < count; ++i) {
      Array *array = new_array_in_order(plan_.result_types[i], plan_.ndim, shape_,
                                        orders.empty() ? kCOrder : orders[i].data());
      if (!array)
        return false;
      arrays_[n_arrays_++] = array;
      const int slot = n_given_ + i;
      set_operand(operands_[slot], plan_.itemsizes[slot], array->data, plan_.ndim, shape_,
                  array->strides);
    }
    return true;
  }

  bool any_out_of_order() const {
    int order[kMaxRank];
    for (int slot = 0; slot < n_given_; ++slot)
      if (const int64_t *strides = operands_[slot].strides;
          choose_axis_order(plan_.ndim, shape_, &strides, 1, order))
        return true;
    for (const OrderStep &step : plan_.order_steps)
      if (step.copies && step.sources.size() == 1 && step.sources[0] >= 0 &&
          repeats_items(operands_[step.sources[0]].strides))
        return true;
    return false;
  }

  bool repeats_items(const int64_t *strides) const {
    for (int axis = 0; axis < plan_.ndim; ++axis)
      if (strides[axis] == 0 && shape_[axis] > 1)
        return true;
    return false;
  }

  // A copy puts an axis of stride zero innermost, where a ufunc would leave it in its place.
  void order_of_copy(const int64_t *strides, int *order) const {
    std::copy_n(kCOrder, plan_.ndim, order);
    std::sort(order, order + plan_.ndim, [&](int a, int b) {
      const int64_t first = std::abs(strides[a]), second = std::abs(strides[b]);
      return first != second ? first > second : a < b;
    });
  }

  // NumPy orders each intermediate array by its own operands, and later arrays follow from that.
  std::vector<std::array<int, kMaxRank>> result_orders() const {
    std::vector<std::array<int, kMaxRank>> orders(plan_.result_types.size());
    std::vector<std::array<int64_t, kMaxRank>> ranks(plan_.order_steps.size()); // stand for strides
    std::vector<const int64_t *> sources;
    for (size_t i = 0; i < ranks.size(); ++i) {
      const OrderStep &step = plan_.order_steps[i];
      sources.clear();
      for (const int source : step.sources)
        sources.push_back(source < 0 ? ranks[~source].data() : operands_[source].strides);
      std::array<int, kMaxRank> order;
      if (step.copies && sources.size() == 1 && repeats_items(sources[0]))
        order_of_copy(sources[0], order.data());
      else
        choose_axis_order(plan_.ndim, shape_, sources.data(), static_cast<int>(sources.size()),
                          order.data());
      for (int position = 0; position < plan_.ndim; ++position)
        ranks[i][order[position]] = plan_.ndim - position;
      if (step.result >= 0)
        orders[step.result] = order;
    }
    return orders;
  }

  bool allocate_totals() {
    totals_ = reinterpret_cast<char *>(&total_);
    if (plan_.reduction->gives_array) {
      Array *array = new_totals(plan_, shape_);
      if (!array)
        return false;
      arrays_[n_arrays_++] = array;
      totals_ = array->data;
    }
    return true;
  }

  const Plan &plan_;
  const int64_t *const shape_;
  const int n_given_; // loads and stores
  Operand *const operands_;
  Array **const arrays_; // allocated so far
  const int64_t *const scalars_;
  int n_arrays_ = 0;

  char *totals_ = nullptr;
  int64_t total_ = 0; // of a reduction to a scalar
};

Status reduce_nothing(const Reduction &reduction, ReductionShape split, char *totals) {
  if (!reduction.identity)
    return split.length == 0 ? kRefused : kDone;
  fill_items(totals, &*reduction.identity, native_itemsize(reduction.typenum),
             split.outer * split.inner);
  return kDone;
}

Status compute(Launch &launch, Stores &stores, const int64_t *shape, char *totals) {
  const Plan &plan = launch.plan;
  if (plan.computes && !launch.tiling.function)
    return has_exception() ? kFailed : kRefused;
  launch.scratch_bytes = TileRunner::scratch_bytes(launch);
  if (!(launch.scratch = allocate_buffer(launch.division.participants * launch.scratch_bytes)))
    return kRefused;
  {
    WithoutGil released(launch.division.is_long);
    if (plan.reduction)
      run_reduction(launch, ReductionShape(plan, shape), totals);
    else
      stores.run(launch);
    if (!launch.has_refused())
      stores.finish(launch.division);
  }
  release_buffer(launch.scratch);
  return launch.has_refused() ? kRefused : kDone;
}

} // namespace

bool choose_walk(const Plan &plan, const int64_t *shape, const Operand *operands, int *order) {
  std::copy_n(kCOrder, kMaxRank, order);
  // A reduction needs C order, unless it gives one scalar and rounds nothing.
  const auto &reduction = plan.reduction;
  if (plan.ndim < 2 || (reduction && (reduction->gives_array || reduction->rounds())))
    return false;
  auto **strides = static_cast<const int64_t **>(alloca(plan.n_operands * sizeof(int64_t *)));
  for (int slot = 0; slot < plan.n_operands; ++slot)
    strides[slot] = operands[slot].strides;
  return choose_axis_order(plan.ndim, shape, strides, plan.n_operands, order);
}

Status run_kernel(const Plan &plan, const int64_t *shape, Operand *operands, const int64_t *scalars,
                  char *totals, Witnesses &witnesses) {
  if (std::count(shape, shape + plan.ndim, 0))
    return plan.reduction ? reduce_nothing(*plan.reduction, {plan, shape}, totals) : kDone;
  int order[kMaxRank];
  choose_walk(plan, shape, operands, order);
  const Space space(plan.ndim, shape, order, operands, plan.n_operands);
  auto *deferred = static_cast<DeferredStore *>(alloca(plan.n_stores * sizeof(DeferredStore)));
  Stores stores(plan, space, operands, deferred, plan.may_refuse);
  Division division(space.size * plan.cost);
  Status status = kRefused;
  if (!(division.is_long && is_confined()) && stores.prepare(division)) {
    const Tiling tiling(plan, space, operands);
    Launch launch{plan, space, operands, scalars, tiling, division, witnesses};
    status = compute(launch, stores, shape, totals);
  }
  stores.release();
  return status;
}

int64_t sot_launch(const Plan *plan, const int64_t *arguments, Array **results,
                   int64_t *scalar_result) {
  void *tables = alloca(Launcher::table_bytes(*plan));
  return Launcher(*plan, arguments, tables).run(results, scalar_result);
}

SOT_EXPORT(sot_launch);
