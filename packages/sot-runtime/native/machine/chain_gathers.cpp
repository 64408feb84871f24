// `table[i, j]` as a kernel, so that it can be a step of a chain. Its loads are the indices, and
// its scalars are the table's data, shape and strides.
#include "exports.h"
#include "picks.h"
#include "tiles.h"

namespace nb = nanobind;

namespace {

constexpr int kMostIndices = 3;
constexpr double kItemNs = 1.5;

template <int kIndices, int64_t kItemsize>
void gather_tile(const Slot *slots, const Box *box, const int64_t *table, TileRunner *runner) {
  const char *data = reinterpret_cast<const char *>(table[0]);
  AxisPicks axes[kIndices];
  for (int axis = 0; axis < kIndices; ++axis)
    axes[axis] = {slots[axis].data, sizeof(int64_t), table[1 + axis], table[1 + kIndices + axis]};
  char *const out = slots[kIndices].data;
  for (int64_t i = 0, count = box->size(); i < count; ++i) {
    const char *item = data;
    for (const AxisPicks &picks : axes) {
      int64_t position = picks[i];
      if (!is_within(position, picks.size))
        return runner->refuse();
      item += position * picks.stride;
    }
    std::memcpy(out + i * kItemsize, item, kItemsize);
  }
}

Plan gather_plan(int itemsize, int n_indices, int ndim) {
  if (n_indices < 1 || n_indices > kMostIndices || ndim > kMaxRank)
    throw nb::value_error("a gather in a chain has from 1 to 3 indices, of at most 8 axes");
  Plan plan{};
  plan.computes = plan.may_refuse = true;
  plan.ndim = ndim;
  plan.width = 1;
  plan.cost = kItemNs * n_indices;
  plan.n_loads = n_indices;
  plan.n_operands = n_indices + 1;
  plan.itemsizes.assign(n_indices, sizeof(int64_t));
  plan.itemsizes.push_back(itemsize);
  plan.rolled.assign(n_indices, false);
  plan.packed.assign(plan.n_operands, true);
  plan.built_in = with_size(itemsize, [&](auto size) -> TileFunction {
    constexpr int64_t kSize = decltype(size)::value;
    return n_indices == 1   ? gather_tile<1, kSize>
           : n_indices == 2 ? gather_tile<2, kSize>
                            : gather_tile<3, kSize>;
  });
  return plan;
}

} // namespace

SOT_BIND(m) { m.def("gather_plan", gather_plan); }
