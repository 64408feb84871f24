// Runs a kernel so that its stores act as if every load came first.
//
// A store goes straight to its array if no load can tell. Otherwise it is deferred: computed in
// blocks elsewhere, and copied to its place when nothing will read that place any more. If the
// loads reach only a short way from each element, that is one block later, while both are in cache.
#pragma once

#include "tiles.h"

struct DeferredStore {
  int slot;
  char *memory;
  Operand target;
};

// Call `release` at the end, with the GIL.
class Stores {
public:
  // `table` has room for each of the plan's stores. If `must_undo`, none shows before the end.
  Stores(const Plan &plan, const Space &space, Operand *operands, DeferredStore *table,
         bool must_undo);

  bool are_direct() const { return n_deferred_ == 0; }
  // Aims the deferred stores at their temporary memory. False if there is none to have.
  bool prepare(Division &division);
  // Runs a kernel that reduces nothing.
  void run(Launch &launch) const;
  // Copies what is still deferred, once the kernel has run.
  void finish(Division division) const;
  void release();

private:
  void choose_route(int slot, bool must_undo);
  int64_t block_start(int64_t block) const;
  char *memory_of(const DeferredStore &store, int64_t chunk, int64_t block) const;
  void copy_back(int64_t chunk, int64_t block) const;
  int64_t first_block(int64_t chunk) const { return part_start(blocks_, chunks_, chunk); }

  const Plan &plan_;
  const Space &space_;
  Operand *const operands_;
  DeferredStore *const deferred_;
  int n_deferred_ = 0;
  bool in_order_ = false; // a store overlaps itself, so its later elements must win
  int64_t reach_ = 0;     // the most elements between a deferred store and a load of the same item

  int64_t chunks_ = 1, blocks_ = 1; // a thread takes a chunk, and runs its blocks in turn
  int64_t unit_ = 1;                // blocks are multiples of this many elements
  int64_t largest_block_ = 0;
};
