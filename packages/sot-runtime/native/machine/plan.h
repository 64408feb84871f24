// All that is known about a kernel before it runs. `_lower/kernels/kernel.py` fills it in.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "array.h"

class TileRunner;

// Where a tile function finds one array. The slots are the loads, the stores, the results and then
// the temporaries, which are contiguous and need only `data`.
struct Slot {
  char *data;
  int64_t row_stride, plane_stride;
  char *saved;          // for a load that is overwritten: where its old items go, contiguously
  int64_t wrap, length; // for a rolled load: after `wrap` items, a row goes back by `length`
};

struct Box {
  int64_t planes, rows, columns;
  // Some functions add up their terms in eight lanes, and store the lanes only in place of those
  // groups of eight that are marked here. Null marks them all.
  const uint8_t *leaf_ends = nullptr;

  int64_t size() const { return planes * rows * columns; }
};

// Computes a box of elements, whose rows are at least one vector long.
using TileFunction = void (*)(const Slot *slots, const Box *box, const int64_t *scalars,
                              TileRunner *runner);

// A kernel is compiled for each form that it is launched in. A form is the number of loops and
// whether it sums leaves, and then an `Access` for each operand. `_lower/kernels/form.py` reads it.
struct Variant {
  std::string form;
  TileFunction function;
};

// One of NumPy's inner loops.
struct Loop {
  PyUFuncGenericFunction function;
  void *data;

  void operator()(char **arguments, npy_intp count, const npy_intp *steps) const {
    function(arguments, &count, steps, data);
  }
};

// A call of a loop from a tile function.
struct LoopCall {
  static constexpr size_t kMaxArguments = 4;

  Loop loop;
  std::vector<int> arguments; // a slot, or ~i for scalar i; the last is the output
  int exponent_size;          // of an integer power's signed exponent, else 0
};

// One array that NumPy would have made, as far as its memory order goes.
struct OrderStep {
  std::vector<int> sources; // the slot of a load or a store, or ~i for step i
  int result;               // which result it is, or -1
  bool copies;              // made like its one source, rather than by a ufunc
};

enum class Fold { kSum, kProduct, kMaximum, kMinimum, kOther };

struct Reduction {
  Loop loop;
  int slot;
  int typenum;
  int slot_typenum; // narrower than `typenum` for a sum that widens its integers itself
  int first_axis, end_axis;
  bool keepdims;
  bool gives_array;
  std::optional<uint64_t> identity; // as an element's bits
  Fold fold;
  std::optional<int> decisive; // a bool after which nothing more need be read
  int64_t batch;               // if not 0, runs of so many items are reduced apart, in turn

  // Whether the order of the items shows in the result. Only then can a flag be raised.
  bool rounds() const { return PyTypeNum_ISFLOAT(typenum) && fold <= Fold::kProduct; }
  bool is_sequential() const { return rounds() && fold == Fold::kProduct; }
};

struct Plan {
  // Null, with an exception set or not, if the form cannot be compiled now. Needs the GIL.
  TileFunction function_for(std::string_view form) const;

  bool computes; // false if a reduction reads a load and nothing else happens
  int ndim;
  int width;    // elements in a vector, at most 64
  double cost;  // estimated nanoseconds for an element
  bool foreign; // calls a loop that may set an exception; the cost is then 0
  int n_loads, n_stores, n_scalars;
  std::vector<int> itemsizes;  // of each slot
  std::vector<uint8_t> rolled; // of each load
  std::vector<int> result_types;
  std::vector<OrderStep> order_steps; // empty if every result is in C order
  std::vector<LoopCall> calls;
  std::optional<Reduction> reduction;
  unsigned watched; // FE_* bits
  bool interrupts;
  // Borrowed from the plan's owner, since the collector cannot see into a plan. It would clear weak
  // references before running a finaliser that may still launch the kernel.
  nanobind::handle replayer, compiler;
  mutable std::vector<Variant> variants;
  TileFunction built_in; // serves every form, in place of a compiler

  // Derived.
  int n_operands;              // loads, stores and results
  int bytes_per_element;       // over all slots
  std::vector<uint8_t> packed; // of each slot: NumPy's loops or the reduction need it contiguous
  bool may_refuse;             // after some tiles have run
};

// The address that a compiler gives for these bytes. 0, with an exception set or not,
// if it gives none.
uintptr_t compile_for(nanobind::handle compiler, std::string_view description);

extern "C" {
// Runs a kernel. Returns 0 when done, 1 if it refuses and nothing visible has happened, or -1 with
// an exception set. `results` is written only when it returns 0.
//
// `arguments` holds the iteration shape; each load's data, strides and, if it is rolled, shifts;
// each store's data and strides; and one word for each scalar.
int64_t sot_launch(const Plan *plan, const int64_t *arguments, Array **results,
                   int64_t *scalar_result);
}
