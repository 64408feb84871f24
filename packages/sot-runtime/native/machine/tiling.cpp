#include "tiling.h"

#include <alloca.h>

#include <algorithm>
#include <cstdlib>

namespace {

constexpr int64_t kFirstCacheBytes = 32 * 1024;
constexpr int64_t kFarBytes = 1 << 20; // an operand of this size does not stay in the second cache
constexpr int64_t kUncachedBytes = 64 << 20; // nor this in the last, whose size VMs misreport
constexpr int64_t kNearbyBytes = 1024;
constexpr int kMostStreamed = 2;      // a processor combines the writes to only a few lines at once
constexpr int64_t kLongSum = 1 << 17; // terms; a shorter one is in a near cache
constexpr double kMemoryBoundNs = 1.5; // for an element
constexpr size_t kMostVariants = 16;
constexpr int kNoAccess = -1;
constexpr int kSumsLeaves = 4; // beside the depth, in a form

int access_of(const Operand &operand, int last) {
  const int64_t stride = operand.strides[last], size = operand.itemsize;
  if (operand.unit)
    return kContiguous;
  if (size > 8)
    return kNoAccess;
  if (operand.rolled && operand.starts[last] != 0)
    return stride == size ? kRolled : kNoAccess;
  if (stride == -size)
    return kReversed;
  for (int step = kRepeated; step <= kWidestStep; ++step)
    if (stride == step * size)
      return step;
  return kNoAccess;
}

// One loop can store over what it has loaded. With several, a later one might load it again.
bool can_store_in_place(const Plan &plan, const Operand *operands) {
  for (int slot = 0; slot < plan.n_loads + plan.n_stores; ++slot)
    if (operands[slot].in_place && plan.packed[slot])
      return false;
  return plan.calls.empty();
}

bool is_transposed(const Space &space, const Operand &operand) {
  const int last = space.ndim - 1;
  if (last == 0 || space.row_length() < 2 * kStripColumns)
    return false;
  const int64_t down = std::abs(operand.strides[last - 1]);
  return std::abs(operand.strides[last]) >= 64 && down > 0 && down < 64;
}

// Storing each term holds up the loads behind it, and can halve the speed of a long sum.
bool can_sum_leaves(const Plan &plan, const Space &space) {
  const auto &sum = plan.reduction;
  return sum && sum->fold == Fold::kSum && sum->rounds() && !sum->gives_array && !sum->batch &&
         sum->slot >= plan.n_operands && plan.calls.empty() && plan.n_stores == 0 &&
         plan.cost < kMemoryBoundNs && space.ndim == 1 && space.size >= kLongSum;
}

bool is_worth_streaming(const Plan &plan, const Operand &store, int slot) {
  return kCanStream && store.direct && store.flat && !store.in_place && !plan.packed[slot] &&
         plan.width * store.itemsize >= 16 && !store.cached &&
         store.period * store.itemsize > kUncachedBytes;
}

// The processor's own fetching stops at each page. One request serves a stencil's neighbours.
bool is_worth_fetching(const Space &space, const Operand *operands, int slot) {
  const Operand &operand = operands[slot];
  const int step = operand.access & kStepMask;
  if (!operand.direct || operand.cached || step == kRepeated || step == kReversed ||
      operand.period * operand.itemsize < kFarBytes)
    return false;
  if (!operand.flat && space.ndim > 1 && space.row_length() * operand.itemsize < kNearbyBytes)
    return false;
  return std::none_of(operands, operands + slot, [&](const Operand &other) {
    return other.access & kFetched && std::abs(other.data - operand.data) < kNearbyBytes;
  });
}

// Fill the first-level cache, but stay long enough to outweigh a tile's fixed costs.
int64_t tile_size(const Plan &plan, const Operand *operands) {
  if (!plan.calls.empty())
    return std::max<int64_t>(kFirstCacheBytes / plan.bytes_per_element & -64, 256);
  int scratch = 0, widest = 1;
  for (int slot = 0; slot < static_cast<int>(plan.itemsizes.size()); ++slot) {
    const bool is_copied = slot >= plan.n_operands || !operands[slot].direct ||
                           (slot < plan.n_loads && operands[slot].access & kInPlace);
    scratch += is_copied ? plan.itemsizes[slot] : 0;
    widest = std::max(widest, plan.itemsizes[slot]);
  }
  return std::max<int64_t>(kFirstCacheBytes / std::max(2 * scratch, widest) & -64, 512);
}

} // namespace

Tiling::Tiling(const Plan &plan, const Space &space, Operand *operands)
    : spans_rows(!plan.computes || (space.ndim > 1 && space.row_length() < plan.width)),
      depth(spans_rows || space.ndim == 1                  ? 1
            : space.ndim == 2 || space.plane_size() > 1024 ? 2
                                                           : 3) {
  // A kernel that meets ever new layouts gets code for contiguous rows, which serves them all.
  const bool specialises = plan.variants.size() < kMostVariants;
  const bool in_place = specialises && can_store_in_place(plan, operands);
  char *form = static_cast<char *>(alloca(1 + plan.n_operands));
  sums_leaves = specialises && can_sum_leaves(plan, space);
  form[0] = static_cast<char>(depth | (sums_leaves ? kSumsLeaves : 0));
  int streamed = 0;
  for (int slot = 0; slot < plan.n_operands; ++slot) {
    Operand &operand = operands[slot];
    const int access = access_of(operand, space.ndim - 1);
    const bool is_load = slot < plan.n_loads;
    operand.direct = operand.flat || (!spans_rows && !plan.packed[slot] &&
                                      (specialises ? access != kNoAccess : operand.unit));
    operand.direct &= is_load || in_place || !operand.in_place;
    operand.access = operand.direct ? access : kContiguous;
    if (operand.direct && operand.in_place && in_place && (plan.watched || !is_load))
      operand.access |= kInPlace;
    if (specialises && !is_load && streamed < kMostStreamed &&
        is_worth_streaming(plan, operand, slot)) {
      operand.access |= kStreamed;
      ++streamed;
    } else if (specialises && is_worth_fetching(space, operands, slot)) {
      operand.access |= kFetched;
    }
    in_bands |= is_transposed(space, operand);
    form[1 + slot] = static_cast<char>(operand.access);
  }
  streams = streamed > 0;
  size = tile_size(plan, operands);
  if (plan.computes)
    function = plan.function_for({form, static_cast<size_t>(1 + plan.n_operands)});
}
