// Runs successive kernels together, a block of rows at a time, so that what one makes is still in
// cache when the next reads it. A row is one index along the first axis.
// `_lower/host/chains.py` finds the chains and fills in these tables.
#pragma once

#include <optional>
#include <vector>

#include "launch.h"
#include "threads.h"
#include "tiling.h"

constexpr int kMaxSteps = 24;
constexpr int64_t kOutside = -1;

// An array in C order that the chain makes.
struct ChainArray {
  char *data;
  int64_t rows, row_bytes;
  int64_t unbacked; // nothing reads it after the chain, so `data` is only an address
};

struct ChainStep {
  const Plan *plan;
  const int64_t *arguments; // as for `sot_launch`
  const int64_t *roots;     // the array of each operand and then of the totals, or kOutside
};

// Relative to a block of rows [a, b), the rows [a + low, b + high).
struct Margins {
  int64_t low, high;
};

struct Step : ChainStep {
  int64_t rows() const { return arguments[0]; }
  int64_t totals_root() const { return plan->reduction ? roots[plan->n_operands] : kOutside; }

  const int64_t *scalars;
  Operand *operands;
  std::optional<Witnesses> witnesses;
};

// Where an array's items are while the chain runs.
struct Home {
  int first_step = kMaxSteps, last_step = -1; // that use it
  char *memory = nullptr;                     // for all its rows, unless only blocks have any
};

struct Chain {
  const ChainArray *arrays;
  std::vector<Home> homes;
  Step *steps;
  int n_steps;
};

// Some successive steps, and how they go through their rows together.
class Segment {
public:
  // As many steps from `first` on as gain by running together. If that is one, it cannot `run`.
  Segment(const Chain &chain, int first);

  int end() const { return end_; }
  bool keeps_to_blocks(int64_t array) const;
  Status run();

private:
  struct Walk {
    std::vector<Operand> operands; // as `space` has rearranged them
    std::optional<Space> space;
    std::optional<Tiling> tiling;
    std::vector<int64_t> offsets; // for each operand in an array of this segment, its first row
    Margins margins;
  };

  bool owns(int64_t array) const;
  bool admit(int index);
  bool overwrites_a_load(int index, int slot) const;
  bool find_margins();
  bool choose_blocks();
  bool run_block(int64_t block, char *memory);

  const Chain &chain_;
  const int first_;
  int end_;
  bool has_stored_outside_ = false;
  Walk walks_[kMaxSteps];        // by a step's place in the chain
  std::vector<Margins> windows_; // the rows of each array that a block uses
  std::vector<int64_t> places_;  // of each array's window in a thread's memory
  int64_t rows_ = 0, block_rows_ = 0, window_bytes_ = 0;
  size_t scratch_bytes_ = 0;
  Division division_{0};
};

extern "C" {
// Gives what `sot_launch` would. No step warns unless all succeed. Only the last may store outside.
int64_t sot_launch_chain(const ChainArray *arrays, int64_t n_arrays, const ChainStep *steps,
                         int64_t n_steps);
}
