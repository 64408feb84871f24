// Runs a kernel's tile function over ranges of its iteration space.
#pragma once

#include <atomic>

#include "plan.h"
#include "space.h"
#include "threads.h"
#include "witnesses.h"

// What the threads of one launch share.
struct Launch {
  const Plan &plan;
  const Space &space;
  const Operand *operands;
  const int64_t *scalars;
  Division division;
  Witnesses witnesses;
  char *scratch = nullptr; // TileRunner::scratch_bytes for each participant
  std::atomic<bool> refused{false};

  void refuse() { refused.store(true, std::memory_order_relaxed); }
  bool has_refused() const { return refused.load(std::memory_order_relaxed); }
};

// One thread's state during a launch.
class TileRunner {
public:
  static size_t scratch_bytes(const Launch &launch);

  TileRunner(Launch &launch, int participant);

  // Computes and writes one tile, of at most `plan.tile_size` elements. It may span rows.
  void run_tile(int64_t begin, int64_t count);
  // Divides a range into tiles and runs them.
  void run_range(int64_t begin, int64_t end);
  // The latest tile's elements in a slot.
  char *slot(int index) const { return slots_[index]; }

  void call_loop(int64_t index);

private:
  // An operand's scratch tile.
  struct Buffer {
    char *data;
    const char *source; // if not null, it holds `count` elements of a repeating load from there
    int64_t count;
  };

  void seek(int64_t position);
  void place(int index, bool in_one_row);
  void gather(int index, bool in_one_row);
  void pad(char *tile, int itemsize) const;
  void write_back(int index);

  Launch &launch_;
  const Plan &plan_;
  const Space &space_;

  // All in scratch memory.
  char **slots_;
  Buffer *buffers_;
  int64_t *row_steps_;  // how each operand's slot moves from one row to the next
  int *irregular_;      // the operands whose slots move in no such way
  uint8_t *seen_flags_; // of each loop call
  int n_irregular_ = 0;

  int64_t position_ = -1; // of `index_`
  int64_t index_[kMaxRank];
  int64_t count_ = 0;
  bool after_whole_row_ = false; // the latest tile was exactly the row before `index_`
  bool flagged_ = false;         // this tile may give a warning that no earlier one gives
};

// Tile functions call this between their stages.
extern "C" void sot_tile_call(TileRunner *runner, int64_t index);
