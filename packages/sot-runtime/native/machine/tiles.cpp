#include "tiles.h"

#include <alloca.h>

#include <algorithm>
#include <cstring>

#include "confinement.h"
#include "exports.h"
#include "float_flags.h"
#include "transfer.h"

namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kBandRows = 64;
constexpr int64_t kLongestBufferedRow = 4096; // NumPy copies rows if two fit in its buffer

int64_t round_to_line(int64_t count) { return (count + kCacheLine - 1) & -kCacheLine; }

// A last, short row may be computed as a whole vector.
int64_t tile_capacity(const Launch &launch) {
  return std::min(launch.tiling.size, launch.space.size) + launch.plan.width;
}

// The period of a load that is copied only once, since every tile is a part of that copy; or 0.
int64_t kept_period(const Launch &launch, int slot) {
  if (slot >= launch.plan.n_loads)
    return 0;
  const Operand &load = launch.operands[slot];
  const bool pays = load.period <= launch.tiling.size && launch.space.size > 2 * launch.tiling.size;
  return pays && !load.direct ? load.period : 0;
}

// The extra line keeps tiles out of each other's cache sets.
int64_t buffer_bytes(const Launch &launch, int slot) {
  const int64_t count = tile_capacity(launch) + kept_period(launch, slot);
  return round_to_line(count * launch.plan.itemsizes[slot]) + kCacheLine;
}

int64_t short_row_bytes(const Plan &plan, int slot) {
  return kWidestStep * plan.width * plan.itemsizes[slot];
}

int64_t stride_of(const Operand &operand) {
  const int step = operand.access & kStepMask;
  return (step == kReversed ? -1 : step == kRolled ? 1 : step) * operand.itemsize;
}

template <class T> T *carve(char *&memory, size_t count) {
  T *table = reinterpret_cast<T *>(memory);
  memory += round_to_line(count * sizeof(T));
  return table;
}

bool any_negative(const char *items, int itemsize, npy_intp step, int64_t count) {
  uint8_t top_bytes = 0;
  for (int64_t i = 0; i < (step == 0 ? 1 : count); ++i)
    top_bytes |= items[i * step + itemsize - 1];
  return top_bytes & 0x80;
}

} // namespace

size_t TileRunner::scratch_bytes(const Launch &launch) {
  const Plan &plan = launch.plan;
  const int n_slots = static_cast<int>(plan.itemsizes.size());
  int64_t bytes = n_slots * (sizeof(Slot) + sizeof(Place)) + plan.calls.size() + 3 * kCacheLine;
  for (int slot = 0; slot < n_slots; ++slot)
    bytes += buffer_bytes(launch, slot) + short_row_bytes(plan, slot);
  return round_to_line(bytes);
}

TileRunner::TileRunner(Launch &launch, int participant)
    : launch_(launch), plan_(launch.plan), space_(launch.space) {
  const int n_slots = static_cast<int>(plan_.itemsizes.size()), last = space_.ndim - 1;
  char *memory = launch.scratch + participant * launch.scratch_bytes;
  slots_ = carve<Slot>(memory, n_slots);
  places_ = carve<Place>(memory, n_slots);
  seen_flags_ = carve<uint8_t>(memory, plan_.calls.size());
  std::fill_n(seen_flags_, plan_.calls.size(), 0);

  for (int i = 0; i < n_slots; ++i) {
    const int64_t size = plan_.itemsizes[i], length = space_.row_length();
    slots_[i] = {memory, length * size, space_.plane_size() * size, memory, 0, length};
    places_[i] = {nullptr, memory, memory, false};
    memory += buffer_bytes(launch, i);
    if (i >= plan_.n_operands)
      continue;
    const Operand &operand = launch.operands[i];
    places_[i].origin = operand.data;
    if (operand.direct && last >= 1)
      slots_[i].row_stride = operand.strides[last - 1];
    if (operand.direct && last >= 2)
      slots_[i].plane_stride = operand.strides[last - 2];
  }
  short_rows_ = memory;
  take_flags(plan_.watched); // raised before the launch, so not ours
}

inline void TileRunner::seek(int64_t position) {
  if (position != position_) {
    space_.locate(position, index_);
    position_ = position;
  }
}

// How far an outer axis goes on from here before it ends, or a rolled load wraps around.
inline int64_t TileRunner::straight_run(int axis) const {
  int64_t furthest = index_[axis];
  for (int i = 0; i < plan_.n_loads; ++i)
    if (const Operand &load = launch_.operands[i]; load.rolled && load.direct)
      furthest = std::max(furthest, space_.unrolled(load, axis, index_[axis]));
  return space_.shape[axis] - furthest;
}

inline Box TileRunner::next_box(int64_t most) const {
  if (launch_.tiling.depth == 1)
    return {1, 1, most};
  const int last = space_.ndim - 1;
  const int64_t length = space_.row_length();
  if (index_[last] != 0 || most < length)
    return {1, 1, std::min(most, length - index_[last])};
  const int64_t rows = straight_run(last - 1);
  if (rows * length > most)
    return {1, most / length, length};
  if (launch_.tiling.depth == 2 || rows < space_.shape[last - 1])
    return {1, rows, length};
  return {std::min(straight_run(last - 2), most / space_.plane_size()), rows, length};
}

// Finds an operand's items for the current box, which for a load may mean copying them.
inline void TileRunner::place(int slot, char *buffer, bool in_one_row) {
  const Operand &operand = launch_.operands[slot];
  Place &place = places_[slot];
  const int last = space_.ndim - 1;
  if (operand.direct && operand.flat) {
    place.items = place.origin + position_ * operand.itemsize;
  } else if (operand.direct || (in_one_row && operand.unit && !operand.in_place)) {
    place.items = place.origin + space_.offset(operand, index_, space_.ndim);
    slots_[slot].wrap = space_.row_length() - space_.unrolled(operand, last, index_[last]);
  } else if (const int64_t period = kept_period(launch_, slot)) {
    constexpr int64_t start[kMaxRank] = {};
    if (!place.holds_period)
      gather(space_, operand, start, tile_capacity(launch_) + period, place.buffer);
    place.holds_period = true;
    place.items = place.buffer + position_ % period * operand.itemsize;
  } else {
    place.items = buffer;
    if (slot < plan_.n_loads)
      gather(space_, operand, index_, count_, buffer);
  }
}

// Widens the box to one vector. The extra lanes repeat the first, and so raise no new flag.
void TileRunner::run_short_row() {
  const int64_t width = plan_.width;
  char *memory = short_rows_;
  for (int i = 0; i < plan_.n_operands; memory += short_row_bytes(plan_, i++)) {
    const Operand &operand = launch_.operands[i];
    const int size = operand.itemsize;
    const int64_t stride = stride_of(operand);
    char *row = slots_[i].data = stride < 0 ? memory + (width - 1) * size : memory;
    if (i >= plan_.n_loads)
      continue;
    if ((operand.access & kStepMask) == kRolled)
      gather(space_, operand, index_, count_, row);
    else
      copy_items(row, stride, places_[i].items, stride, size, count_);
    copy_items(row + count_ * stride, stride, places_[i].items, 0, size, width - count_);
    slots_[i].wrap = width;
  }
  const Box box{1, 1, width};
  launch_.tiling.function(slots_, &box, launch_.scalars, this);
  for (int i = plan_.n_loads; i < plan_.n_operands; ++i) {
    const int64_t stride = stride_of(launch_.operands[i]);
    copy_items(places_[i].items, stride, slots_[i].data, stride, plan_.itemsizes[i], count_);
  }
}

void TileRunner::keep_witnesses() {
  char **loads = static_cast<char **>(alloca(plan_.n_loads * sizeof(char *)));
  for (int i = 0; i < plan_.n_loads; ++i) {
    const Operand &load = launch_.operands[i];
    loads[i] = load.direct ? places_[i].buffer : places_[i].items;
    if (load.direct && !(load.access & kInPlace))
      gather(space_, load, index_, count_, loads[i]);
  }
  // A fork holds the GIL while it waits for borrowed threads, so those must not wait for it.
  launch_.witnesses.add(loads, count_, launch_.division.is_long && !launch_.division.borrowed);
  take_flags(plan_.watched); // Python may have run
}

inline void TileRunner::run_box(const Box &box) {
  if (count_ < plan_.width)
    run_short_row();
  else
    launch_.tiling.function(slots_, &box, launch_.scalars, this);
  if (take_flags(plan_.watched) || flagged_) {
    flagged_ = false;
    plan_.interrupts || is_confined() ? launch_.refuse() : keep_witnesses();
  }
}

char *TileRunner::run_tile(int64_t begin, int64_t count, const uint8_t *leaf_ends) {
  seek(begin);
  const int last = space_.ndim - 1, reduced = plan_.reduction ? plan_.reduction->slot : -1;
  const bool in_one_row = index_[last] + count <= space_.row_length();
  char *terms = nullptr;
  for (int64_t done = 0; done < count; done += count_) {
    Box box = next_box(count - done);
    box.leaf_ends = leaf_ends;
    count_ = box.size();
    // The boxes of a tile put their terms side by side.
    const auto buffer = [&](int slot) {
      return places_[slot].buffer + (slot == reduced ? done * plan_.itemsizes[slot] : 0);
    };
    for (int i = 0; i < plan_.n_operands; ++i) {
      place(i, buffer(i), in_one_row);
      slots_[i].data = places_[i].items;
    }
    if (reduced >= plan_.n_operands)
      slots_[reduced].data = buffer(reduced);
    if (reduced >= 0 && done == 0)
      terms = slots_[reduced].data;
    if (plan_.computes)
      run_box(box);
    for (int i = plan_.n_loads; i < plan_.n_operands; ++i) {
      if (places_[i].items == buffer(i)) {
        Operand target = launch_.operands[i];
        target.data = places_[i].origin;
        scatter(space_, target, index_, count_, places_[i].items);
      }
    }
    position_ += count_;
    if (launch_.tiling.spans_rows)
      space_.locate(position_, index_);
    else if (box.planes > 1)
      space_.advance(index_, last - 2, box.planes);
    else if (box.rows > 1)
      space_.advance(index_, last - 1, box.rows);
    else
      space_.advance(index_, last, box.columns);
  }
  return terms;
}

int64_t TileRunner::tile_length(int64_t begin, int64_t end) {
  seek(begin);
  const int64_t length = space_.row_length(), limit = launch_.tiling.size, width = plan_.width;
  const int64_t column = index_[space_.ndim - 1];
  if (column == 0 && length <= limit) {
    const int64_t unit = space_.plane_size() <= limit ? space_.plane_size() : length;
    return end - begin <= limit ? end - begin : limit / unit * unit;
  }
  const int64_t count = std::min(end - begin, length - column);
  if (count <= limit)
    return count;
  return count - limit < width ? limit - width : limit; // the next tile gets a whole vector
}

// A transposed operand gives a row only one item of each cache line and page that it touches. The
// rows below use the others, if they come soon enough.
void TileRunner::run_bands(int64_t row, int64_t end) {
  const int64_t length = space_.row_length(), strips = length / kStripColumns;
  for (; row < end && !launch_.has_refused(); row += kBandRows) {
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int64_t column = part_start(length, strips, strip);
      const int64_t count = part_start(length, strips, strip + 1) - column;
      for (int64_t each = row; each < std::min(row + kBandRows, end); ++each)
        run_tile(each * length + column, count);
    }
  }
}

void TileRunner::run_range(int64_t begin, int64_t end) {
  const int64_t length = space_.row_length();
  while (begin < end && !launch_.has_refused()) {
    if (launch_.tiling.in_bands && begin % length == 0 && end - begin >= 2 * length) {
      run_bands(begin / length, end / length);
      begin = end - end % length;
      continue;
    }
    const int64_t count = tile_length(begin, end);
    run_tile(begin, count);
    begin += count;
  }
}

// Whether NumPy would walk the call's own operands as one row, in which some run backwards. Other
// operands of the kernel may have kept the space from becoming that row.
bool TileRunner::numpy_reads_backwards(const LoopCall &call) const {
  const int last = space_.ndim - 1;
  bool backwards = false;
  for (size_t i = 0; i + 1 < call.arguments.size(); ++i) {
    const int slot = call.arguments[i];
    if (slot < 0 || slot >= plan_.n_loads || launch_.operands[slot].rolled)
      continue;
    const int64_t *strides = launch_.operands[slot].strides;
    for (int axis = 0; axis < last; ++axis)
      if (strides[axis] != strides[axis + 1] * space_.shape[axis + 1])
        return false;
    backwards |= strides[last] < 0;
  }
  return backwards;
}

void TileRunner::call_loop(int64_t index) {
  const LoopCall &call = plan_.calls[index];
  const size_t output = call.arguments.size() - 1;
  char *arguments[LoopCall::kMaxArguments];
  npy_intp steps[LoopCall::kMaxArguments];
  const int last = space_.ndim - 1;
  const int64_t length = space_.row_length();
  const bool numpy_reads_in_place =
      last == 0 || (length > kLongestBufferedRow && index_[last] + count_ <= length);
  for (size_t i = 0; i <= output; ++i) {
    const int slot = call.arguments[i];
    if (slot < 0) {
      arguments[i] = reinterpret_cast<char *>(const_cast<int64_t *>(launch_.scalars + ~slot));
      steps[i] = 0;
      continue;
    }
    arguments[i] = slots_[slot].data;
    steps[i] = plan_.itemsizes[slot];
    if (slot >= plan_.n_loads || !numpy_reads_in_place)
      continue;
    // Some loops round differently when an array is broadcast or reversed, so let them see that.
    const Operand &operand = launch_.operands[slot];
    if (!operand.rolled && operand.strides[last] <= 0) {
      steps[i] = operand.strides[last];
      arguments[i] = operand.data + space_.offset(operand, index_, space_.ndim);
    }
  }
  // For a negative exponent the loop would raise a Python exception, perhaps on a worker.
  if (call.exponent_size && any_negative(arguments[1], call.exponent_size, steps[1], count_))
    return launch_.refuse();

  flagged_ |= take_flags(plan_.watched) != 0; // some loops clear the flags
  char *const results = arguments[output];
  if (!numpy_reads_in_place && numpy_reads_backwards(call)) {
    for (size_t i = 0; i <= output; ++i) {
      arguments[i] += (count_ - 1) * steps[i];
      steps[i] = -steps[i];
    }
  }
  call.loop(arguments, count_, steps);
  if (plan_.foreign && PyErr_Occurred()) {
    PyErr_Clear();
    return launch_.refuse();
  }
  const unsigned raised = take_flags(plan_.watched);
  flagged_ |= (raised & ~seen_flags_[index]) != 0;
  seen_flags_[index] |= raised;
  if (count_ < plan_.width) // the extra lanes repeat the first, and so raise no new flag
    fill_items(results + count_ * std::abs(steps[output]), results,
               static_cast<int>(std::abs(steps[output])), plan_.width - count_);
}

void sot_tile_call(TileRunner *runner, int64_t index) { runner->call_loop(index); }

SOT_EXPORT(sot_tile_call);
