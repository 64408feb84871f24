// Counts add up in any order, so each thread may keep its own.
#pragma once

#include <algorithm>

#include "memory.h"
#include "routines.h"

// Whether `add(first, end, counts)` held for every range of the items. It adds to `length` counts.
template <class Add>
bool count_apart(int64_t items, double each_ns, int64_t *counts, int64_t length, Add add) {
  Division division(items > 4 * length ? items * each_ns : 0);
  division.participants = std::clamp<int64_t>(items / (2 * length + 1), 1, division.participants);
  const int64_t spacing = length + 16, others = division.participants - 1;
  auto *spare =
      reinterpret_cast<int64_t *>(others ? allocate_buffer(others * spacing * 8, true) : nullptr);
  if (!spare)
    division.participants = division.chunks = 1;
  std::atomic<bool> valid{true};
  {
    WithoutGil released(items > kLongWork);
    in_parallel(division, [&](Share &share) {
      int64_t *own = share.participant ? spare + (share.participant - 1) * spacing : counts;
      for (int64_t chunk; share.next(chunk);)
        if (!add(part_start(items, division.chunks, chunk),
                 part_start(items, division.chunks, chunk + 1), own))
          valid = false;
    });
    for (int64_t other = 0; spare && other < others; ++other)
      for (int64_t bin = 0; bin < length; ++bin)
        counts[bin] += spare[other * spacing + bin];
  }
  release_buffer(spare);
  return valid;
}
