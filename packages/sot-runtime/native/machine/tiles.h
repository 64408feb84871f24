// Runs a kernel's tile function over ranges of its iteration space.
#pragma once

#include <atomic>

#include "threads.h"
#include "tiling.h"
#include "witnesses.h"

// What the threads of one launch share.
struct Launch {
  const Plan &plan;
  const Space &space;
  const Operand *operands;
  const int64_t *scalars;
  const Tiling &tiling;
  Division division;
  Witnesses &witnesses;
  char *scratch = nullptr; // `scratch_bytes` for each participant
  size_t scratch_bytes = 0;
  std::atomic<bool> refused{false};

  void refuse() { refused.store(true, std::memory_order_relaxed); }
  bool has_refused() const { return refused.load(std::memory_order_relaxed); }
};

// One thread's state during a launch.
class TileRunner {
public:
  static size_t scratch_bytes(const Launch &launch);

  TileRunner(Launch &launch, int participant);
  ~TileRunner() {
    if (launch_.tiling.streams)
      finish_streaming();
  }

  // Computes and writes one tile, of at most `tiling.size` elements. It may span rows. Returns the
  // elements that the kernel reduces, if it does.
  char *run_tile(int64_t begin, int64_t count, const uint8_t *leaf_ends = nullptr);
  // The length of the tile that best starts at `begin`, and does not pass `end`.
  int64_t tile_length(int64_t begin, int64_t end);
  // Divides a range into tiles and runs them.
  void run_range(int64_t begin, int64_t end);
  // Sends a flat store's items, from element `begin` on, to `data`.
  void redirect(int slot, int64_t begin, char *data) {
    places_[slot].origin = data - begin * plan_.itemsizes[slot];
  }

  void call_loop(int64_t index);
  void refuse() { launch_.refuse(); }

private:
  // Where an operand's items are.
  struct Place {
    char *origin; // of its array
    char *buffer; // its scratch tile
    char *items;  // of the current box, in one or the other
    bool holds_period;
  };

  void seek(int64_t position);
  int64_t straight_run(int axis) const;
  Box next_box(int64_t most) const;
  void place(int slot, char *buffer, bool in_one_row);
  void run_bands(int64_t row, int64_t end);
  void run_box(const Box &box);
  void run_short_row();
  bool numpy_reads_backwards(const LoopCall &call) const;
  void keep_witnesses();

  Launch &launch_;
  const Plan &plan_;
  const Space &space_;

  // All in scratch memory.
  Slot *slots_;
  Place *places_;       // of each slot
  uint8_t *seen_flags_; // of each loop call
  char *short_rows_;    // room for a vector of each operand, at any step

  int64_t position_ = -1; // of `index_`
  int64_t index_[kMaxRank];
  int64_t count_ = 0;    // of the current box
  bool flagged_ = false; // this box may give a warning that no earlier one gives
};

// Tile functions call this between their stages.
extern "C" void sot_tile_call(TileRunner *runner, int64_t index);
