#include "plan.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "exports.h"
#include "float_flags.h"
#include "gil.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

using LoopAddress = std::pair<uintptr_t, uintptr_t>;

Loop loop_at(LoopAddress address) {
  return {reinterpret_cast<PyUFuncGenericFunction>(address.first),
          reinterpret_cast<void *>(address.second)};
}

std::optional<LoopAddress> find_loop(nb::handle object, const std::vector<int> &typenums) {
  if (!PyObject_TypeCheck(object.ptr(), &PyUFunc_Type))
    throw nb::type_error("find_loop() needs a ufunc");
  const auto *ufunc = reinterpret_cast<PyUFuncObject *>(object.ptr());
  if (typenums.size() != static_cast<size_t>(ufunc->nargs) || !ufunc->functions)
    return std::nullopt;
  for (int i = 0; i < ufunc->ntypes; ++i) {
    const char *types = ufunc->types + i * ufunc->nargs;
    if (ufunc->functions[i] && std::equal(typenums.begin(), typenums.end(), types))
      return LoopAddress(reinterpret_cast<uintptr_t>(ufunc->functions[i]),
                         reinterpret_cast<uintptr_t>(ufunc->data ? ufunc->data[i] : nullptr));
  }
  return std::nullopt;
}

Fold fold_of(const std::string &ufunc) {
  const std::string names[] = {"add", "multiply", "maximum", "minimum"};
  return static_cast<Fold>(std::find(std::begin(names), std::end(names), ufunc) - names);
}

void init_reduction(Reduction *self, LoopAddress loop, int slot, int typenum, int slot_typenum,
                    int first_axis, int end_axis, bool keepdims, bool gives_array,
                    std::optional<uint64_t> identity, const std::string &ufunc,
                    std::optional<int> decisive, int64_t batch) {
  new (self) Reduction{loop_at(loop), slot,        typenum,  slot_typenum,   first_axis, end_axis,
                       keepdims,      gives_array, identity, fold_of(ufunc), decisive,   batch};
}

void init_plan(Plan *self, bool computes, int ndim, int width, double cost, bool foreign,
               std::vector<uint8_t> rolled, int n_stores, int n_scalars, std::vector<int> itemsizes,
               std::vector<int> result_types,
               const std::vector<std::tuple<std::vector<int>, int, bool>> &order_steps,
               const std::vector<std::tuple<LoopAddress, std::vector<int>, int>> &calls,
               std::optional<Reduction> reduction, unsigned watched, bool interrupts,
               nb::handle replayer, nb::handle compiler) {
  if (ndim > kMaxRank)
    throw nb::value_error("a kernel has at most 8 axes");
  Plan plan{};
  plan.computes = computes;
  plan.ndim = ndim;
  plan.width = width;
  plan.cost = cost;
  plan.foreign = foreign;
  plan.n_loads = static_cast<int>(rolled.size());
  plan.n_stores = n_stores;
  plan.n_scalars = n_scalars;
  plan.n_operands = plan.n_loads + n_stores + static_cast<int>(result_types.size());
  plan.bytes_per_element = std::accumulate(itemsizes.begin(), itemsizes.end(), 0);
  plan.itemsizes = std::move(itemsizes);
  plan.rolled = std::move(rolled);
  plan.result_types = std::move(result_types);
  plan.reduction = reduction;
  plan.watched = flags_from_numpy(watched);
  plan.interrupts = interrupts;
  plan.may_refuse = foreign || (watched != 0 && (interrupts || (reduction && reduction->rounds())));
  plan.replayer = replayer;
  plan.compiler = compiler;
  plan.packed.resize(plan.itemsizes.size());
  if (reduction)
    plan.packed[reduction->slot] = true;
  for (const auto &[sources, result, copies] : order_steps)
    plan.order_steps.push_back({sources, result, copies});
  for (const auto &[loop, arguments, exponent_size] : calls) {
    if (arguments.size() > LoopCall::kMaxArguments)
      throw nb::value_error("a loop called from a kernel has at most 4 arguments");
    plan.calls.push_back({loop_at(loop), arguments, exponent_size});
    plan.may_refuse |= exponent_size != 0;
    for (const int slot : arguments)
      if (slot >= 0)
        plan.packed[slot] = true;
  }
  new (self) Plan(std::move(plan));
}

} // namespace

TileFunction Plan::function_for(std::string_view form) const {
  if (built_in)
    return built_in;
  for (const Variant &variant : variants)
    if (variant.form == form)
      return variant.function;
  const auto function = reinterpret_cast<TileFunction>(compile_for(compiler, form));
  if (function)
    variants.push_back({std::string(form), function});
  return function;
}

uintptr_t compile_for(nb::handle compiler, std::string_view description) {
  if (is_confined())
    return 0;
  try {
    const nb::bytes bytes(description.data(), description.size());
    return nb::cast<uintptr_t>(call_python(compiler, {bytes.ptr()}));
  } catch (nb::python_error &error) {
    // Plain NumPy needs less stack and memory than the compiler does.
    if (!error.matches(PyExc_RecursionError) && !error.matches(PyExc_MemoryError))
      error.restore();
    return 0;
  }
}

SOT_BIND(m) {
  m.def("find_loop", find_loop, "ufunc"_a, "typenums"_a);
  nb::class_<Reduction>(m, "ReductionPlan")
      .def("__init__", init_reduction, nb::kw_only(), "loop"_a, "slot"_a, "typenum"_a,
           "slot_typenum"_a, "first_axis"_a, "end_axis"_a, "keepdims"_a, "gives_array"_a,
           "identity"_a.none(), "ufunc"_a, "decisive"_a.none(), "batch"_a);
  nb::class_<Plan>(m, "Plan")
      .def("__init__", init_plan, nb::kw_only(), "computes"_a, "ndim"_a, "width"_a, "cost"_a,
           "foreign"_a, "rolled"_a, "n_stores"_a, "n_scalars"_a, "itemsizes"_a, "result_types"_a,
           "order_steps"_a, "calls"_a, "reduction"_a.none(), "watched"_a, "interrupts"_a,
           "replayer"_a, "compiler"_a)
      .def_prop_ro("address", [](const Plan &plan) { return reinterpret_cast<uintptr_t>(&plan); });
}
