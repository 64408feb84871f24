// Many uniform, normal or exponential draws from NumPy's default bit generator, without a call
// each.
#pragma once

#include "numpy_api.h"

#include <numpy/random/bitgen.h>

// One of NumPy's samplers. Given parameters, it returns `offset + scale *` a standard draw.
struct Sampler {
  double operator()(bitgen_t *source) const;

  void *function;
  int parameters; // none, the scale, or the offset and the scale
  double offset = -0.0, scale = 1;
};

// Gives what `count` calls would, and leaves the same state. False if it has done nothing.
// `source` belongs to the bit generator `owner`, whose lock is held, as is the GIL.
bool draw_in_bulk(PyObject *owner, bitgen_t *source, Sampler sampler, int64_t count, double *out);
