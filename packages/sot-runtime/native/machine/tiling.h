// How one launch is cut into tiles, and which operands its code reaches where they lie.
#pragma once

#include "plan.h"
#include "space.h"

constexpr int64_t kStripColumns = 128; // a strip of a band is from one to two times as wide

#ifdef __x86_64__
constexpr bool kCanStream = true;
// Until then, other threads may not see what this one has streamed.
inline void finish_streaming() { __builtin_ia32_sfence(); }
#else
constexpr bool kCanStream = false;
inline void finish_streaming() {}
#endif

struct Tiling {
  // Sets each operand's `direct` and `access`. It may compile, and so needs the GIL.
  Tiling(const Plan &plan, const Space &space, Operand *operands);

  TileFunction function = nullptr; // null if there is nothing to compute, or compiling failed
  bool spans_rows;       // rows are shorter than a vector, so they are copied side by side
  bool in_bands = false; // an operand is transposed, so rows are taken a strip at a time
  bool streams = false;  // an operand is streamed
  bool sums_leaves;      // the function heeds `Box::leaf_ends`
  int depth;             // the axes that one call of the function walks
  int64_t size;          // the most elements in a tile: a multiple of 64, and at least 256
};
