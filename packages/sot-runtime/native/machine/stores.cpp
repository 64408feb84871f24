#include "stores.h"

#include <algorithm>
#include <cstdlib>

#include "memory.h"
#include "overlap.h"
#include "transfer.h"

namespace {

constexpr int64_t kBlockBytes = 8 * 1024;
constexpr int64_t kBuffersPerChunk = 3; // for its first block, and its latest two
constexpr int64_t kFewestBlocksPerChunk = 4;

Region region_of(const Space &space, const Operand &operand) {
  return {reinterpret_cast<int64_t>(operand.data), operand.itemsize, space.ndim, space.shape,
          operand.strides};
}

bool step_alike(const Space &space, const Operand &a, const Operand &b) {
  return a.itemsize == b.itemsize && std::equal(a.strides, a.strides + space.ndim, b.strides);
}

// An upper bound on the distance, around the space's ends, between elements that share memory.
int64_t reach_between(const Space &space, const Operand &store, const Operand &load) {
  if (!step_alike(space, store, load))
    return space.size;
  int64_t bytes = std::abs(load.data - store.data) + store.itemsize - 1;
  for (int axis = 1; axis < space.ndim; ++axis)
    bytes += std::abs(store.strides[axis]) * (space.shape[axis] - 1);
  int64_t steps = bytes / std::abs(store.strides[0]) + 1;
  if (load.rolled)
    steps += std::min(load.starts[0], space.shape[0] - load.starts[0]);
  return std::min(steps, space.shape[0]) * (space.size / space.shape[0]);
}

} // namespace

Stores::Stores(const Plan &plan, const Space &space, Operand *operands, DeferredStore *table,
               bool must_undo)
    : plan_(plan), space_(space), operands_(operands), deferred_(table) {
  for (int slot = plan.n_loads; slot < plan.n_loads + plan.n_stores; ++slot)
    choose_route(slot, must_undo);
}

void Stores::choose_route(int slot, bool must_undo) {
  Operand &store = operands_[slot];
  const Region written = region_of(space_, store);
  const bool overlaps_itself = may_overlap_itself(written);
  const auto is_same = [&](const Operand &load) {
    return load.data == store.data && !load.rolled && step_alike(space_, load, store);
  };
  int64_t reach = must_undo || overlaps_itself ? space_.size : 0;
  for (const Operand *load = operands_; load != operands_ + plan_.n_loads; ++load)
    if (reach < space_.size && !is_same(*load) &&
        !surely_disjoint(written, region_of(space_, *load)))
      reach = std::max(reach, reach_between(space_, store, *load));
  if (reach > 0) {
    deferred_[n_deferred_++] = {slot, nullptr, store};
    reach_ = std::max(reach_, reach);
    in_order_ |= overlaps_itself;
    return;
  }
  for (Operand *load = operands_; load != operands_ + plan_.n_loads; ++load)
    if (is_same(*load))
      load->in_place = store.in_place = true;
}

bool Stores::prepare(Division &division) {
  // Blocks are whole rows if there are enough rows, and otherwise whole cache lines.
  const int64_t length = space_.row_length();
  unit_ = space_.size >= 4 * division.chunks * length ? length : 64;
  blocks_ = chunks_ = division.chunks;
  if (n_deferred_ == 0)
    return true;

  const int64_t units = space_.size / unit_;
  const int64_t least = std::max(reach_, kBlockBytes / deferred_->target.itemsize);
  const int64_t blocks = plan_.reduction ? 0 : units / ((least - 1) / unit_ + 1);
  // Each chunk's outer blocks wait for the end, so chunks are few.
  const int64_t chunks = std::clamp<int64_t>(blocks / 32 / division.participants, 1,
                                             division.chunks / division.participants) *
                         division.participants;
  if (blocks >= kFewestBlocksPerChunk * chunks) {
    blocks_ = blocks;
    division.chunks = chunks_ = chunks;
    largest_block_ = ((units / blocks + 2) * unit_ + 63) & -64;
  }
  const int64_t count = largest_block_ ? chunks_ * kBuffersPerChunk * largest_block_ : space_.size;
  for (DeferredStore *store = deferred_; store != deferred_ + n_deferred_; ++store) {
    if (!(store->memory = allocate_buffer(count * store->target.itemsize)))
      return false;
    space_.lay_flat(operands_[store->slot], store->memory);
  }
  return true;
}

int64_t Stores::block_start(int64_t block) const {
  if (block == 0 || block == blocks_)
    return block == 0 ? 0 : space_.size;
  return part_start(space_.size / unit_, blocks_, block) * unit_;
}

char *Stores::memory_of(const DeferredStore &store, int64_t chunk, int64_t block) const {
  if (!largest_block_)
    return store.memory + block_start(block) * store.target.itemsize;
  const int64_t buffer = block == first_block(chunk) ? 0 : 1 + block % 2;
  return store.memory +
         (chunk * kBuffersPerChunk + buffer) * largest_block_ * store.target.itemsize;
}

void Stores::copy_back(int64_t chunk, int64_t block) const {
  const int64_t begin = block_start(block), count = block_start(block + 1) - begin;
  int64_t index[kMaxRank];
  space_.locate(begin, index);
  for (const DeferredStore *store = deferred_; store != deferred_ + n_deferred_; ++store)
    scatter(space_, store->target, index, count, memory_of(*store, chunk, block));
}

void Stores::run(Launch &launch) const {
  in_parallel(launch.division, [&](Share &share) {
    TileRunner runner(launch, share.participant);
    for (int64_t chunk; share.next(chunk);) {
      const int64_t first = first_block(chunk), end = first_block(chunk + 1);
      for (int64_t block = first; block < end; ++block) {
        const int64_t begin = block_start(block);
        for (const DeferredStore *store = deferred_; store != deferred_ + n_deferred_; ++store)
          runner.redirect(store->slot, begin, memory_of(*store, chunk, block));
        runner.run_range(begin, block_start(block + 1));
        if (block - 1 > first)
          copy_back(chunk, block - 1);
      }
    }
  });
}

// Each thread copies what it computed, which may still be in its cache.
void Stores::finish(Division division) const {
  if (n_deferred_ == 0)
    return;
  const auto copy_ends = [&](int64_t chunk) {
    copy_back(chunk, first_block(chunk));
    if (largest_block_)
      copy_back(chunk, first_block(chunk + 1) - 1);
  };
  if (in_order_) {
    for (int64_t chunk = 0; chunk < chunks_; ++chunk)
      copy_ends(chunk);
    return;
  }
  in_parallel(division, [&](Share &share) {
    for (int64_t chunk; share.next(chunk);)
      copy_ends(chunk);
  });
}

void Stores::release() {
  for (int i = 0; i < n_deferred_; ++i)
    release_buffer(deferred_[i].memory);
}
