// One run of a kernel: reads its arguments, allocates its results, and starts threads.
#include <alloca.h>

#include <algorithm>
#include <array>

#include "memory.h"
#include "reduce.h"
#include "stores.h"
#include "transfer.h"

namespace {

enum Status : int64_t { kFailed = -1, kDone = 0, kRefused = 1 };

constexpr int kCOrder[kMaxRank] = {0, 1, 2, 3, 4, 5, 6, 7};

// It frees nothing in a destructor: when Python ends a daemon thread that asks for the GIL, that
// thread's stack unwinds without it.
class Launcher {
public:
  static size_t table_bytes(const Plan &plan) {
    return plan.n_operands * (sizeof(Operand) + sizeof(int64_t *)) +
           plan.n_stores * sizeof(DeferredStore) + (plan.result_types.size() + 1) * sizeof(Array *);
  }

  Launcher(const Plan &plan, const int64_t *arguments, void *tables)
      : plan_(plan), shape_(arguments), n_given_(plan.n_loads + plan.n_stores),
        operands_(static_cast<Operand *>(tables)),
        deferred_(reinterpret_cast<DeferredStore *>(operands_ + plan.n_operands)),
        strides_(reinterpret_cast<const int64_t **>(deferred_ + plan.n_stores)),
        arrays_(reinterpret_cast<Array **>(reinterpret_cast<char *>(strides_ + plan.n_operands))) {
    const int64_t *word = arguments + plan.ndim;
    for (int i = 0; i < n_given_; ++i)
      word = read_operand(i, word);
    scalars_ = word;
  }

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
  const int64_t *read_operand(int slot, const int64_t *word) {
    const int ndim = plan_.ndim;
    set_operand(slot, reinterpret_cast<char *>(word[0]), word + 1);
    word += 1 + ndim;
    if (slot >= plan_.n_loads || !plan_.rolled[slot])
      return word;
    Operand &operand = operands_[slot];
    for (int axis = 0; axis < ndim; ++axis) {
      const int64_t size = shape_[axis];
      int64_t shift = size == 0 || operand.strides[axis] == 0 ? 0 : word[axis];
      if (shift != 0 && (shift >= size || shift <= -size))
        shift %= size;
      operand.starts[axis] = shift > 0 ? size - shift : -shift;
      operand.rolled |= shift != 0;
    }
    return word + ndim;
  }

  void set_operand(int slot, char *data, const int64_t *strides) {
    Operand &operand = operands_[slot];
    operand.data = data;
    operand.itemsize = plan_.itemsizes[slot];
    operand.rolled = operand.in_place = false;
    for (int axis = 0; axis < plan_.ndim; ++axis)
      operand.strides[axis] = shape_[axis] == 1 ? 0 : strides[axis];
    strides_[slot] = operand.strides;
  }

  Status allocate_and_compute() {
    int64_t size = 1;
    for (int axis = 0; axis < plan_.ndim; ++axis)
      if (__builtin_mul_overflow(size, shape_[axis], &size) || size > int64_t{1} << 56)
        return kRefused;
    if (!allocate_results() || (plan_.reduction && !allocate_totals()))
      return kRefused;
    if (size == 0)
      return plan_.reduction ? reduce_nothing() : kDone;

    int order[kMaxRank] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (plan_.ndim > 1 && any_order_serves())
      choose_axis_order(plan_.ndim, shape_, strides_, plan_.n_operands, order);
    const Space space(plan_.ndim, shape_, order, operands_, plan_.n_operands);
    Stores stores(plan_, space, operands_, deferred_);
    const Status status = compute(space, stores);
    stores.release();
    return status;
  }

  // A reduction needs C order, unless it gives one scalar and rounds nothing.
  bool any_order_serves() const {
    const auto &reduction = plan_.reduction;
    return !reduction || !(reduction->gives_array || reduction->rounds());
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
      set_operand(n_given_ + i, array->data, array->strides);
    }
    return true;
  }

  bool any_out_of_order() const {
    int order[kMaxRank];
    for (int slot = 0; slot < n_given_; ++slot)
      if (choose_axis_order(plan_.ndim, shape_, strides_ + slot, 1, order))
        return true;
    for (const OrderStep &step : plan_.order_steps)
      if (step.copies && step.sources.size() == 1 && step.sources[0] >= 0 &&
          repeats_items(strides_[step.sources[0]]))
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
        sources.push_back(source < 0 ? ranks[~source].data() : strides_[source]);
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
    const Reduction &reduction = *plan_.reduction;
    int64_t kept[kMaxRank];
    int rank = 0;
    for (int axis = 0; axis < plan_.ndim; ++axis) {
      const bool before = axis < reduction.first_axis, after = axis >= reduction.end_axis;
      (before ? split_.outer : after ? split_.inner : split_.length) *= shape_[axis];
      if (before || after || reduction.keepdims)
        kept[rank++] = before || after ? shape_[axis] : 1;
    }
    totals_ = reinterpret_cast<char *>(&total_);
    if (reduction.gives_array) {
      Array *array = sot_array_new(reduction.typenum, rank, kept, false);
      if (!array)
        return false;
      arrays_[n_arrays_++] = array;
      totals_ = array->data;
    }
    return true;
  }

  Status reduce_nothing() {
    const Reduction &reduction = *plan_.reduction;
    if (!reduction.identity)
      return split_.length == 0 ? kRefused : kDone;
    fill_items(totals_, &*reduction.identity, native_itemsize(reduction.typenum),
               split_.outer * split_.inner);
    return kDone;
  }

  Status compute(const Space &space, Stores &stores) {
    Division division(space.size * plan_.cost);
    if (!stores.prepare(division))
      return kRefused;
    const Tiling tiling(plan_, space, operands_);
    if (plan_.computes && !tiling.function)
      return PyErr_Occurred() ? kFailed : kRefused;
    Launch launch{plan_, space, operands_, scalars_, tiling, division, {plan_, scalars_}};
    launch.scratch_bytes = TileRunner::scratch_bytes(launch);
    if (!(launch.scratch = allocate_buffer(division.participants * launch.scratch_bytes)))
      return kRefused;
    PyThreadState *paused = division.is_long ? PyEval_SaveThread() : nullptr;
    if (plan_.reduction)
      run_reduction(launch, split_, totals_);
    else
      stores.run(launch);
    if (!launch.has_refused())
      stores.finish(division);
    if (paused)
      PyEval_RestoreThread(paused);
    release_buffer(launch.scratch);
    if (!launch.witnesses.finish(!launch.has_refused()))
      return kFailed;
    return launch.has_refused() ? kRefused : kDone;
  }

  const Plan &plan_;
  const int64_t *const shape_;
  const int64_t *scalars_;
  const int n_given_; // loads and stores

  Operand *const operands_;
  DeferredStore *const deferred_;
  const int64_t **const strides_; // of each operand
  Array **const arrays_;          // allocated so far
  int n_arrays_ = 0;

  ReductionShape split_;
  char *totals_ = nullptr;
  int64_t total_ = 0; // of a reduction to a scalar
};

} // namespace

int64_t sot_launch(const Plan *plan, const int64_t *arguments, Array **results,
                   int64_t *scalar_result) {
  void *tables = alloca(Launcher::table_bytes(*plan));
  return Launcher(*plan, arguments, tables).run(results, scalar_result);
}
