// Native routines that generated code calls by name: layouts, products and random draws.
//
// An operand is given as words: its data, then its shape, then its strides. A routine that returns
// an integer gives 1 when it is done. It gives 0 to refuse, and has then changed nothing visible.
#pragma once

#include <nanobind/nanobind.h>

#include "array.h"

// Adds each routine's address to `symbols`, and anything that Python needs to `m`.
void bind_routines(nanobind::module_ &m, nanobind::dict &symbols);

extern "C" {
// A view of `x` in a new shape if its strides allow one, and otherwise a copy. Null without memory.
Array *sot_regroup(Array *x, int64_t itemsize, int64_t ndim, const int64_t *shape);
// `x` itself if it is in C order, and otherwise a copy. Null without memory.
Array *sot_contiguous(Array *x, int64_t itemsize);

// Continues the progression of the two elements at `first_two`, as `np.arange` does.
void sot_progression(int64_t typenum, int64_t itemsize, const char *first_two, int64_t count,
                     char *out);

// Runs a generalised ufunc's loop over a batch. `batch` holds its shape, then each operand's
// strides. `sizes` and `steps` are the loop's own. Refuses if a `watched` float flag is raised.
int64_t sot_batched_loop(PyUFuncGenericFunction loop, void *data, int64_t operands, char **pointers,
                         const npy_intp *sizes, const npy_intp *steps, int64_t batch_rank,
                         const int64_t *batch, int64_t work, int64_t watched);

// Fills `out` from one of NumPy's samplers, holding the generator's lock. Gives -1 with an
// exception set if the lock cannot be taken. `a` and `b` are the bits of the parameters.
int64_t sot_draw(PyObject *generator, void *sampler, int64_t form, int64_t a, int64_t b,
                 int64_t count, void *out);
}
