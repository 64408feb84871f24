// Runs a kernel over few elements with no tiles, threads or witnesses. `_lower/short` writes its
// code. Whatever is unusual goes to `sot_launch`, before anything visible has happened.
#include <algorithm>
#include <cstring>

#include "confinement.h"
#include "exports.h"
#include "float_flags.h"
#include "folds.h"
#include "plan.h"
#include "reduce.h"
#include "transfer.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

enum Outcome : int64_t { kDone, kFlagged, kOtherForm, kUnsuited };

constexpr int kMaxForms = 4;

struct ShortKernel;
using ShortFunction = Outcome (*)(const ShortKernel *kernel, const int64_t *arguments,
                                  Array *const *results, char *totals);

struct ShortKernel {
  const Plan &plan;
  std::optional<Folds> folds;
  nb::handle compiler; // borrowed, as a plan's is
  int64_t argument_count, most_elements;
  int64_t patience; // short launches still to come before compiling is worth its time
  int attempts = 0, form_count = 0;
  ShortFunction forms[kMaxForms] = {};
};

bool is_short(const ShortKernel &kernel, const int64_t *shape) {
  int64_t size = 1;
  for (int axis = 0; axis < kernel.plan.ndim; ++axis)
    if (shape[axis] > kernel.most_elements || (size *= shape[axis]) > kernel.most_elements)
      return false;
  return size > 0;
}

// False with an exception set.
bool compile_form(ShortKernel &kernel, const int64_t *arguments) {
  ++kernel.attempts; // first, since other threads run meanwhile
  const std::string_view words(reinterpret_cast<const char *>(arguments),
                               kernel.argument_count * sizeof(int64_t));
  if (const uintptr_t address = compile_for(kernel.compiler, words))
    kernel.forms[kernel.form_count++] = reinterpret_cast<ShortFunction>(address);
  else if (PyErr_Occurred())
    return false;
  if (kernel.attempts == kMaxForms && kernel.form_count == 0)
    kernel.most_elements = 0;
  return true;
}

Outcome run_forms(const ShortKernel &kernel, const int64_t *arguments, Array **results,
                  char *totals) {
  Outcome outcome = kOtherForm;
  for (int form = 0; form < kernel.form_count && outcome == kOtherForm; ++form) {
    outcome = kernel.forms[form](&kernel, arguments, results, totals);
    if (outcome == kFlagged) // perhaps by earlier code, whose flags are gone now
      outcome = kernel.forms[form](&kernel, arguments, results, totals);
  }
  return outcome;
}

Outcome allocate_and_run(const ShortKernel &kernel, const int64_t *arguments, Array **results,
                         char *totals) {
  const Plan &plan = kernel.plan;
  Array **end = results;
  bool allocated = true;
  for (const int typenum : plan.result_types)
    allocated &= (*end++ = sot_array_new(typenum, plan.ndim, arguments, false)) != nullptr;
  if (plan.reduction && plan.reduction->gives_array) {
    Array *array = *end++ = new_totals(plan, arguments);
    allocated &= array != nullptr;
    totals = array ? array->data : nullptr;
  }
  const Outcome outcome = allocated ? run_forms(kernel, arguments, results, totals) : kUnsuited;
  if (outcome != kDone)
    std::for_each(results, end, sot_array_release);
  return outcome;
}

// Combines `rows` rows of `count` items with as many totals. One row is reduced along itself.
void fold_by_numpy(const Reduction &reduction, char *totals, char *items, int64_t rows,
                   int64_t count) {
  const int itemsize = native_itemsize(reduction.typenum);
  if (reduction.identity) {
    fill_items(totals, &*reduction.identity, itemsize, count);
  } else {
    copy_items(totals, itemsize, items, itemsize, itemsize, count);
    items += count * itemsize;
    --rows;
  }
  const npy_intp step = count > 1 ? itemsize : 0, steps[] = {step, itemsize, step};
  const int64_t run = count > 1 ? count : rows;
  for (char *end = items + rows * count * itemsize; items != end; items += run * itemsize) {
    char *arguments[] = {totals, items, totals};
    reduction.loop(arguments, run, steps);
  }
}

void reduce_terms(const ShortKernel &kernel, ReductionShape shape, char *terms, char *totals) {
  const Reduction &reduction = *kernel.plan.reduction;
  const Folds &folds = *kernel.folds;
  const int itemsize = native_itemsize(reduction.typenum);
  const int64_t term_bytes = shape.length * shape.inner * native_itemsize(reduction.slot_typenum);
  const bool along = shape.inner == 1 && folds.along && shape.length <= folds.longest_row;
  for (int64_t i = 0; i < shape.outer; ++i) {
    if (along && (i += folds.along(totals + i * itemsize, terms + i * term_bytes, shape.outer - i,
                                   shape.length)) == shape.outer)
      return;
    char *total = totals + i * shape.inner * itemsize, *items = terms + i * term_bytes;
    if (shape.inner > 1 && folds.across) {
      fill_items(total, &folds.start, itemsize, shape.inner);
      folds.across(total, items, shape.length, shape.inner);
    } else {
      fold_by_numpy(reduction, total, items, shape.length, shape.inner);
    }
  }
}

void init_kernel(ShortKernel *self, uintptr_t plan_address, nb::handle compiler,
                 int64_t argument_count, int64_t most_elements, int64_t patience) {
  const Plan &plan = *reinterpret_cast<const Plan *>(plan_address);
  const auto folds = plan.reduction ? std::optional(Folds(*plan.reduction)) : std::nullopt;
  new (self) ShortKernel{plan, folds, compiler, argument_count, most_elements, patience};
}

} // namespace

extern "C" {

// As `sot_launch`.
int64_t sot_launch_short(ShortKernel *kernel, const int64_t *arguments, Array **results,
                         int64_t *scalar_result) {
  while (is_short(*kernel, arguments) && (kernel->patience == 0 || --kernel->patience == 0)) {
    const Outcome outcome =
        allocate_and_run(*kernel, arguments, results, reinterpret_cast<char *>(scalar_result));
    if (outcome == kDone)
      return 0;
    if (outcome != kOtherForm || kernel->attempts == kMaxForms)
      break;
    if (is_confined()) // a launch would serve, but then this form would never be compiled
      return 1;
    const int known = kernel->form_count;
    if (!compile_form(*kernel, arguments))
      return -1;
    if (kernel->form_count == known)
      break;
  }
  return sot_launch(&kernel->plan, arguments, results, scalar_result);
}

// A short kernel's code calls these three, which tell whether a watched float flag was raised.

int64_t sot_short_flagged(const ShortKernel *kernel) { return take_flags(kernel->plan.watched); }

// Some of NumPy's loops clear the flags, so this tells of those from before the call.
int64_t sot_short_call(const ShortKernel *kernel, int64_t index, char **operands, int64_t count) {
  const Plan &plan = kernel->plan;
  const LoopCall &call = plan.calls[index];
  npy_intp steps[LoopCall::kMaxArguments];
  for (size_t i = 0; i < call.arguments.size(); ++i)
    steps[i] = call.arguments[i] < 0 ? 0 : plan.itemsizes[call.arguments[i]];
  if (take_flags(plan.watched))
    return true;
  call.loop(operands, count, steps);
  return false;
}

int64_t sot_short_reduce(const ShortKernel *kernel, const int64_t *shape, char *terms,
                         char *totals) {
  const Plan &plan = kernel->plan;
  const Reduction &reduction = *plan.reduction;
  const ReductionShape split(plan, shape);
  if (!reduction.rounds() && plan.watched && take_flags(plan.watched))
    return true;
  reduce_terms(*kernel, split, terms, totals);
  return reduction.rounds() && take_flags(plan.watched);
}
}

SOT_EXPORT(sot_launch_short);
SOT_EXPORT(sot_short_flagged);
SOT_EXPORT(sot_short_call);
SOT_EXPORT(sot_short_reduce);

SOT_BIND(m) {
  nb::class_<ShortKernel>(m, "ShortKernel")
      .def("__init__", init_kernel, nb::kw_only(), "plan_address"_a, "compiler"_a,
           "argument_count"_a, "most_elements"_a, "patience"_a)
      .def_prop_ro("address",
                   [](const ShortKernel &kernel) { return reinterpret_cast<uintptr_t>(&kernel); });
}
