#include "tiles.h"

#include <algorithm>
#include <cstring>

#include "float_flags.h"

namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kLongestBufferedRow = 4096; // NumPy copies rows if two fit in its buffer

int64_t round_to_line(int64_t count) { return (count + kCacheLine - 1) & -kCacheLine; }

int64_t tile_capacity(const Launch &launch) {
  return std::min(launch.plan.tile_size, round_to_line(launch.space.size));
}

// Room for a TileRunner's tables.
int64_t table_bytes(const Plan &plan) {
  return round_to_line(8 * plan.itemsizes.size() + 40 * plan.n_operands + plan.calls.size());
}

template <class T> T *carve(char *&memory, size_t count) {
  T *table = reinterpret_cast<T *>(memory);
  memory += count * sizeof(T);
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
  return table_bytes(plan) + plan.bytes_per_element * tile_capacity(launch) +
         kCacheLine * plan.itemsizes.size();
}

TileRunner::TileRunner(Launch &launch, int participant)
    : launch_(launch), plan_(launch.plan), space_(launch.space) {
  static_assert(sizeof(Buffer) + sizeof *row_steps_ + sizeof *irregular_ <= 40);
  const int n_slots = static_cast<int>(plan_.itemsizes.size()), n_operands = plan_.n_operands;
  char *memory = launch.scratch + (participant ? participant * scratch_bytes(launch) : 0);
  char *tile = memory + table_bytes(plan_);
  slots_ = carve<char *>(memory, n_slots);
  buffers_ = carve<Buffer>(memory, n_operands);
  row_steps_ = carve<int64_t>(memory, n_operands);
  irregular_ = carve<int>(memory, n_operands);
  seen_flags_ = carve<uint8_t>(memory, plan_.calls.size());
  std::fill_n(seen_flags_, plan_.calls.size(), 0);

  const int64_t capacity = tile_capacity(launch);
  for (int i = 0; i < n_slots; ++i) {
    slots_[i] = tile;
    if (i < n_operands)
      buffers_[i] = {tile, nullptr, 0};
    // The gap keeps tiles out of each other's cache sets.
    tile += plan_.itemsizes[i] * capacity + kCacheLine;
  }
  for (int i = 0; i < n_operands && space_.ndim > 1; ++i) {
    const Operand &operand = launch.operands[i];
    const bool regular = operand.unit && !operand.rolled && !operand.staged;
    row_steps_[i] = regular ? operand.strides[space_.ndim - 2] : 0;
    if (!regular)
      irregular_[n_irregular_++] = i;
  }
  take_flags(plan_.watched); // raised before the launch, so not ours
}

inline void TileRunner::seek(int64_t position) {
  if (position != position_) {
    space_.locate(position, index_);
    position_ = position;
    after_whole_row_ = false;
  }
}

// Repeats the first element up to a whole vector, so that the extra lanes raise no new flag.
inline void TileRunner::pad(char *tile, int itemsize) const {
  if (count_ < plan_.width)
    fill_items(tile + count_ * itemsize, tile, itemsize, plan_.width - count_);
}

void TileRunner::gather(int index, bool in_one_row) {
  const Operand &operand = launch_.operands[index];
  Buffer &buffer = buffers_[index];
  const int last = space_.ndim - 1;
  const bool repeats = operand.periodic || (in_one_row && operand.strides[last] == 0);
  const char *source = nullptr;
  if (repeats && count_ >= plan_.width) {
    source = space_.row_start(operand, index_) + index_[last] * operand.strides[last];
    if (source == buffer.source && count_ <= buffer.count)
      return;
  }
  space_.gather(operand, index_, count_, buffer.data);
  pad(buffer.data, operand.itemsize);
  buffer.source = source;
  buffer.count = count_;
}

// Points an operand's slot at its own memory if it can, and otherwise at its scratch tile.
inline void TileRunner::place(int index, bool in_one_row) {
  const Operand &operand = launch_.operands[index];
  if (count_ >= plan_.width && !operand.staged) {
    if (operand.flat) {
      slots_[index] = operand.data + position_ * operand.itemsize;
      return;
    }
    if (operand.unit && in_one_row) {
      const int64_t column = index_[space_.ndim - 1];
      slots_[index] = space_.row_start(operand, index_) + column * operand.itemsize;
      return;
    }
  }
  slots_[index] = buffers_[index].data;
  if (index < plan_.n_loads)
    gather(index, in_one_row);
}

inline void TileRunner::write_back(int index) {
  const Operand &operand = launch_.operands[index];
  if (operand.flat)
    std::memcpy(operand.data + position_ * operand.itemsize, slots_[index],
                count_ * operand.itemsize);
  else
    space_.scatter(operand, index_, count_, slots_[index]);
}

void TileRunner::run_tile(int64_t begin, int64_t count) {
  seek(begin);
  count_ = count;
  const int last = space_.ndim - 1, n_operands = plan_.n_operands;
  const int64_t length = space_.row_length(), end_column = index_[last] + count;
  const bool is_whole_row = count == length && end_column == length && count >= plan_.width;
  if (is_whole_row && after_whole_row_ && last > 0 && index_[last - 1] != 0) {
    for (int i = 0; i < n_operands; ++i)
      slots_[i] += row_steps_[i];
    for (int i = 0; i < n_irregular_; ++i)
      place(irregular_[i], true);
  } else {
    for (int i = 0; i < n_operands; ++i)
      place(i, end_column <= length);
  }

  if (plan_.function)
    plan_.function(slots_, std::max<int64_t>(count, plan_.width), launch_.scalars, this);
  if (take_flags(plan_.watched) || flagged_) {
    flagged_ = false;
    if (plan_.interrupts) {
      launch_.refuse();
    } else {
      launch_.witnesses.add(slots_, count, launch_.division.is_long);
      take_flags(plan_.watched); // Python may have run
    }
  }
  for (int i = plan_.n_loads; i < n_operands; ++i)
    if (slots_[i] == buffers_[i].data)
      write_back(i);

  after_whole_row_ = is_whole_row;
  position_ = end_column <= length ? begin + count : -1;
  index_[last] = end_column;
  if (end_column == length) {
    index_[last] = 0;
    space_.next_row(index_);
  }
}

void TileRunner::run_range(int64_t begin, int64_t end) {
  const int64_t length = space_.row_length(), width = plan_.width;
  // Copying short rows into one tile costs less than running a tile for each.
  const int64_t shortest_row = plan_.calls.empty() ? std::max<int64_t>(32, 2 * width) : 128;
  const bool spans_rows = space_.ndim > 1 && length < shortest_row;
  const int64_t limit = spans_rows ? plan_.tile_size / length * length : plan_.tile_size;
  while (begin < end && !launch_.has_refused()) {
    seek(begin);
    int64_t count = end - begin;
    if (!spans_rows)
      count = std::min(count, length - index_[space_.ndim - 1]);
    if (count > limit) // leave a whole vector for the next tile, to spare it the padding
      count = count - limit < width ? limit - width : limit;
    run_tile(begin, count);
    begin += count;
  }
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
    arguments[i] = slots_[slot];
    steps[i] = plan_.itemsizes[slot];
    if (slot >= plan_.n_loads || !numpy_reads_in_place)
      continue;
    // Some loops round differently when an array is broadcast or reversed, so let them see that.
    const Operand &operand = launch_.operands[slot];
    if (!operand.rolled && operand.strides[last] <= 0) {
      steps[i] = operand.strides[last];
      arguments[i] = space_.row_start(operand, index_) + index_[last] * steps[i];
    }
  }
  // For a negative exponent the loop would raise a Python exception, perhaps on a worker.
  if (call.exponent_size && any_negative(arguments[1], call.exponent_size, steps[1], count_))
    return launch_.refuse();

  flagged_ |= take_flags(plan_.watched) != 0; // some loops clear the flags
  call.loop(arguments, count_, steps);
  if (plan_.foreign && PyErr_Occurred()) {
    PyErr_Clear();
    return launch_.refuse();
  }
  const unsigned raised = take_flags(plan_.watched);
  flagged_ |= (raised & ~seen_flags_[index]) != 0;
  seen_flags_[index] |= raised;
  pad(arguments[output], static_cast<int>(steps[output]));
}

void sot_tile_call(TileRunner *runner, int64_t index) { runner->call_loop(index); }
