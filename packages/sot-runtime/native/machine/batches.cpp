// Stacks of products and of linear algebra, by NumPy's own loops.
#include "exports.h"
#include "routines.h"

constexpr int kMaxOperands = 3;

// Runs a generalised ufunc's loop over a batch. `batch` holds its shape, then each operand's
// strides. `sizes` and `steps` are the loop's own. Refuses if a `watched` float flag is raised.
extern "C" int64_t sot_batched_loop(PyUFuncGenericFunction loop, void *data, int64_t operands,
                                    char **pointers, const npy_intp *sizes, const npy_intp *steps,
                                    int64_t batch_rank, const int64_t *batch, int64_t work,
                                    int64_t watched) {
  const unsigned flags = flags_from_numpy(static_cast<unsigned>(watched));
  int64_t count = 1;
  for (int64_t axis = 0; axis < batch_rank; ++axis)
    count *= batch[axis];
  if (must_leave_to_blas(static_cast<double>(count) * work))
    return 0;
  unsigned raised = 0;
  {
    WithoutGil released(static_cast<double>(count) * work > 8 * kLongWork);
    take_flags(flags);
    for (int64_t item = 0; item < count && !raised; ++item) {
      char *at[kMaxOperands];
      for (int64_t operand = 0; operand < operands; ++operand) {
        at[operand] = pointers[operand];
        for (int64_t axis = batch_rank - 1, rest = item; axis >= 0; rest /= batch[axis--])
          at[operand] += rest % batch[axis] * batch[(operand + 1) * batch_rank + axis];
      }
      loop(at, sizes, steps, data);
      raised = take_flags(flags);
    }
  }
  if (has_exception()) { // no memory for a work space, which NumPy will report itself
    PyErr_Clear();
    return 0;
  }
  return !raised;
}

SOT_EXPORT(sot_batched_loop);
