// Reductions over a kernel's tiles, in NumPy's order of operations whatever the thread count.
#pragma once

#include "tiles.h"

// The iteration space as (outer, length, inner), of which the middle axis is reduced.
struct ReductionShape {
  ReductionShape(const Plan &plan, const int64_t *shape);

  int64_t outer = 1, length = 1, inner = 1;
};

// The array for a reduction that gives one. Null without memory.
Array *new_totals(const Plan &plan, const int64_t *shape);

// Runs the kernel and writes `outer * inner` elements to `output`. It refuses if the reduction
// itself raises a watched flag, since no one tile could reproduce that.
void run_reduction(Launch &launch, ReductionShape shape, char *output);
// The same for some outer indices only, on this thread.
void run_reduction(Launch &launch, ReductionShape shape, char *output, int64_t outer, int64_t end);
