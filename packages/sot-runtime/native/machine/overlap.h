// Whether strided regions of memory share bytes.
#pragma once

#include <cstdint>

struct Region {
  int64_t address;
  int64_t itemsize;
  int ndim;
  const int64_t *shape;
  const int64_t *strides;
};

// False means only that no proof was found.
bool surely_disjoint(const Region &a, const Region &b);
// Whether two of the region's own elements might share a byte.
bool may_overlap_itself(const Region &region);
