// Reductions of arrays with any strides, mask and first value.
//
// How floats round depends on which runs of elements NumPy hands to its inner loop. That follows
// from how its iterator orders, joins and buffers the axes, so the same choices are made here.
#include <algorithm>
#include <atomic>
#include <memory>

#include "exports.h"
#include "float_flags.h"
#include "routines.h"
#include "space.h"
#include "threads.h"
#include "transfer.h"

// The words that host/layouts.py writes.
struct ReduceRequest {
  PyUFuncGenericFunction loop;
  void *loop_data;
  int64_t ndim, reduced; // a bit for each axis
  const int64_t *x;
  int64_t source_kind, source_size; // a dtype's letter, and its item size
  int64_t kind, itemsize;           // of the result. It is a float where the two differ.
  const int64_t *mask;              // null, or its data and its strides
  const char *initial;              // null to start from the first element
  int64_t is_sum;
  int64_t always_buffers; // as NumPy did before 2.3
  int64_t watched;
};

namespace {

constexpr int64_t kBufferSize = 8192;
constexpr int64_t kShortSum = 8; // NumPy adds fewer terms than this from left to right
constexpr double kNanosecondsPerItem = 0.5, kNanosecondsPerRun = 4;

struct Position {
  const char *x, *mask;
  char *out;
};

struct Axis {
  int64_t size, x, mask, out;

  bool is_reduced() const { return out == 0; }
  Position advanced(Position at, int64_t steps) const {
    return {at.x + steps * x, at.mask + steps * mask, at.out + steps * out};
  }
};

// The axes of x, outermost first.
void iteration_order(const ReduceRequest &request, int *order) {
  const Strided x(request.x, request.ndim);
  int64_t strides[2][kMaxRank] = {};
  for (int axis = 0; axis < request.ndim; ++axis) {
    strides[0][axis] = x.shape[axis] == 1 ? 0 : x.strides[axis];
    strides[1][axis] = x.shape[axis] == 1 || !request.mask ? 0 : request.mask[1 + axis];
  }
  const int64_t *operands[] = {strides[0], strides[1]};
  choose_axis_order(request.ndim, x.shape, operands, 2, order);
}

// The axes, innermost first, and the batches into which the innermost ones are cut.
struct Walk {
  Walk(const ReduceRequest &request, const int64_t *out_strides) {
    const Strided x(request.x, request.ndim);
    int order[kMaxRank];
    iteration_order(request, order);
    for (int place = request.ndim - 1; place >= 0; --place) {
      const int axis = order[place];
      append({x.shape[axis], x.strides[axis], request.mask ? request.mask[1 + axis] : 0,
              out_strides[axis]});
    }
    if (rank == 0)
      axes[rank++] = {1, 0, 0, request.itemsize};
    converts = request.kind != request.source_kind || request.itemsize != request.source_size;
    if (axes[0].is_reduced() && request.always_buffers)
      while (spanned < rank && axes[spanned].is_reduced())
        ++spanned;
    else if (axes[0].is_reduced())
      choose_batches();
    for (int axis = 0; axis < spanned; ++axis)
      span *= axes[axis].size;
  }

  Axis axes[kMaxRank];
  int rank = 0, spanned = 1;
  int64_t span = 1, batch = kBufferSize;
  bool converts;

private:
  void append(Axis next) {
    Axis *last = rank ? &axes[rank - 1] : nullptr;
    if (next.size == 1)
      return;
    if (last && last->x * last->size == next.x && last->mask * last->size == next.mask &&
        last->out * last->size == next.out)
      last->size *= next.size;
    else
      axes[rank++] = next;
  }

  // NumPy takes in another axis if the longer batch outweighs buffering one more operand.
  void choose_batches() {
    int cost = 1 + converts, best_cost = cost;
    int64_t size = axes[0].size, best_size = size, core = 1;
    bool x_is_even = !converts, mask_is_even = true;
    for (int next = 1; next < rank && !(size >= kBufferSize && cost > 1); ++next) {
      const Axis &last = axes[next - 1], &axis = axes[next];
      const auto stays_even = [&](bool &is_even, int64_t Axis::*stride) {
        if (is_even && last.*stride * last.size != axis.*stride)
          is_even = false, ++cost;
      };
      stays_even(x_is_even, &Axis::x);
      stays_even(mask_is_even, &Axis::mask);
      cost += !axis.is_reduced();
      const int64_t inner = size;
      size *= axis.size;
      if (double(cost) * best_size <= double(best_cost) * std::min(size, kBufferSize)) {
        if (!axis.is_reduced()) { // a buffer then holds whole runs
          spanned = next, batch = inner;
          return;
        }
        best_cost = cost, best_size = size, core = inner, spanned = next + 1;
      }
      if (!axis.is_reduced())
        break;
    }
    const bool is_cut = best_cost > 1 && best_size > kBufferSize;
    batch = is_cut ? std::max(kBufferSize / core, int64_t{1}) * core : best_size;
  }
};

template <class From, class To>
void convert(char *target, const char *source, int64_t stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<To *>(target)[i] = To(*reinterpret_cast<const From *>(source + i * stride));
}

template <class Float> void add_short(char *total, const char *items, int64_t step, int64_t count) {
  Float sum = *reinterpret_cast<const Float *>(items);
  for (int64_t i = 1; i < count; ++i)
    sum += *reinterpret_cast<const Float *>(items + i * step);
  *reinterpret_cast<Float *>(total) += sum;
}

// One thread's part.
class Walker {
public:
  Walker(const ReduceRequest &request, const Walk &walk)
      : request_(request), walk_(walk), inner_(walk.axes[0]),
        adds_floats_(request.is_sum && request.kind == 'f' && request.itemsize >= 4) {
    if (walk.converts || walk.spanned > 1) {
      const int64_t longest = std::min(walk.batch, walk.span);
      buffer_.reset(new (std::nothrow) char[longest * (request.itemsize + 1)]);
      if ((has_memory_ = buffer_ != nullptr))
        flags_ = buffer_.get() + longest * request.itemsize;
    }
  }

  bool has_memory() const { return has_memory_; }

  // `is_first` holds until some element has been taken into the totals at `at`.
  void visit(int axis, Position at, bool is_first) {
    if (axis < walk_.spanned)
      return visit_span(at, is_first);
    const Axis along = walk_.axes[axis];
    for (int64_t i = 0; i < along.size; ++i)
      visit(axis - 1, along.advanced(at, i), is_first && !(i && along.is_reduced()));
  }

private:
  void visit_span(Position at, bool is_first) {
    for (int64_t start = 0; start < walk_.span; start += walk_.batch) {
      const int64_t count = std::min(walk_.batch, walk_.span - start);
      Position from = inner_.advanced(at, start);
      Axis run{count, inner_.x, inner_.mask, inner_.out};
      if (buffer_) {
        fill_buffer(at, start, count);
        from.x = buffer_.get(), from.mask = flags_;
        run.x = request_.itemsize, run.mask = 1;
      }
      if (request_.mask)
        combine_masked(from, run);
      else if (is_first && !(start && run.is_reduced()))
        begin(from, run);
      else
        combine(from, run);
    }
  }

  void fill_buffer(Position origin, int64_t start, int64_t count) {
    for (int64_t done = 0; done < count;) {
      Position at = origin;
      int64_t rest = start + done;
      const int64_t length = std::min(count - done, inner_.size - rest % inner_.size);
      for (int axis = 0; rest; rest /= walk_.axes[axis++].size)
        at = walk_.axes[axis].advanced(at, rest % walk_.axes[axis].size);
      copy(buffer_.get() + done * request_.itemsize, at.x, length);
      for (int64_t i = 0; request_.mask && i < length; ++i)
        flags_[done + i] = at.mask[i * inner_.mask];
      done += length;
    }
  }

  void copy(char *target, const char *source, int64_t count) const {
    if (!walk_.converts)
      return copy_items(target, request_.itemsize, source, inner_.x, count);
    with_type(request_.source_kind, request_.source_size, [&](auto zero) {
      using From = decltype(zero);
      const auto run = request_.itemsize == 4 ? convert<From, float> : convert<From, double>;
      run(target, source, inner_.x, count);
    });
  }

  void copy_items(char *to, int64_t step, const char *from, int64_t hop, int64_t count) const {
    const PairWalk walk(1, &count, &step, &hop);
    with_size(request_.itemsize, [&](auto size) { walk.copy<decltype(size)::value>(to, from); });
  }

  void begin(Position at, Axis run) const {
    const int64_t taken = run.is_reduced() ? 1 : run.size;
    copy_items(at.out, run.out, at.x, run.x, taken);
    if ((run.size -= taken) > 0)
      combine(run.advanced(at, taken), run);
  }

  void combine_masked(Position at, Axis run) const {
    for (int64_t start = 0, end = 0; start < run.size; start = ++end) {
      while (end < run.size && at.mask[end * run.mask])
        ++end;
      if (end > start)
        combine(run.advanced(at, start), {end - start, run.x, run.mask, run.out});
    }
  }

  void combine(Position at, Axis run) const {
    if (adds_floats_ && run.is_reduced() && run.size < kShortSum) {
      request_.itemsize == 4 ? add_short<float>(at.out, at.x, run.x, run.size)
                             : add_short<double>(at.out, at.x, run.x, run.size);
      return;
    }
    char *arguments[] = {at.out, const_cast<char *>(at.x), at.out};
    const npy_intp count = run.size, steps[] = {run.out, run.x, run.out};
    request_.loop(arguments, &count, steps, request_.loop_data);
  }

  const ReduceRequest &request_;
  const Walk &walk_;
  const Axis inner_;
  const bool adds_floats_;
  std::unique_ptr<char[]> buffer_;
  char *flags_ = nullptr;
  bool has_memory_ = true;
};

// Threads share the outermost axis that is kept, so each total still gets its terms in order.
bool run(const ReduceRequest &request, const Walk &walk, Position origin, int64_t items) {
  int shared = walk.rank - 1;
  while (shared >= walk.spanned && walk.axes[shared].is_reduced())
    --shared;
  const double cost = items * (kNanosecondsPerItem + kNanosecondsPerRun / walk.span);
  const bool is_shared = shared >= walk.spanned;
  const Division division(is_shared ? cost : 0);
  WithoutGil released(items > kLongWork);
  std::atomic<bool> is_calm = true;
  const unsigned watched = flags_from_numpy(request.watched);
  in_ranges(division, is_shared ? walk.axes[shared].size : 1, [&](int64_t first, int64_t end) {
    Walk part = walk;
    if (is_shared)
      part.axes[shared].size = end - first;
    take_flags(watched);
    const Position start = is_shared ? walk.axes[shared].advanced(origin, first) : origin;
    Walker walker(request, part);
    if (walker.has_memory())
      walker.visit(walk.rank - 1, start, !request.initial);
    if (take_flags(watched) || !walker.has_memory())
      is_calm = false;
  });
  return is_calm;
}

} // namespace

// A result whose axes lie in the order of x's. Null without memory.
extern "C" Array *sot_reduction_result(const ReduceRequest *request, int64_t typenum,
                                       int64_t keepdims) {
  const Strided x(request->x, request->ndim);
  int64_t shape[kMaxRank];
  int order[kMaxRank], places[kMaxRank], ndim = 0;
  for (int axis = 0; axis < request->ndim; ++axis) {
    const bool is_reduced = request->reduced >> axis & 1;
    places[axis] = is_reduced && !keepdims ? -1 : ndim;
    if (places[axis] >= 0)
      shape[ndim++] = is_reduced ? 1 : x.shape[axis];
  }
  iteration_order(*request, order);
  std::transform(order, order + request->ndim, order, [&](int axis) { return places[axis]; });
  static_cast<void>(std::remove(order, order + request->ndim, -1));
  return new_array_in_order(typenum, ndim, shape, order);
}
SOT_EXPORT(sot_reduction_result);

// `out` is contiguous, and has a stride for each axis of x: 0 for those reduced. Gives 0 if a
// watched float flag is raised, if memory runs out, or if there is no first element to start from.
extern "C" int64_t sot_reduce_walk(const ReduceRequest *request, char *out,
                                   const int64_t *out_strides) {
  const Strided x(request->x, request->ndim);
  int64_t totals = 1, terms = 1;
  for (int axis = 0; axis < request->ndim; ++axis)
    (request->reduced >> axis & 1 ? terms : totals) *= x.shape[axis];
  if (request->initial && totals > 0)
    fill_items(out, request->initial, request->itemsize, totals);
  if (totals == 0 || terms == 0)
    return terms > 0 || request->initial;
  const char *mask = request->mask ? reinterpret_cast<const char *>(request->mask[0]) : x.data;
  return run(*request, Walk(*request, out_strides), {x.data, mask, out}, totals * terms);
}
SOT_EXPORT(sot_reduce_walk);
