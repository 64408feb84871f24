// The least and greatest position in each block of an index. These check the index before anything
// is written. They also show whether threads can share the writes: each then takes a range of the
// target and goes through the blocks in order, so every element is updated in NumPy's order.
#pragma once

#include "picks.h"

constexpr int64_t kSurveyBlock = 512;

struct Span {
  bool holds(const Span &other) const { return low <= other.low && other.high <= high; }
  bool meets(const Span &other) const { return low <= other.high && other.low <= high; }

  int64_t low, high; // both inclusive
};

Span span_of(const AxisPicks &picks, int64_t first, int64_t end);

// One thread's part of the writes: all the items of a run, or the listed ones.
class Writer {
public:
  virtual void write_run(int64_t first, int64_t end) const = 0;
  virtual void write_listed(const int64_t *items, int64_t count) const = 0;
};

class Survey {
public:
  // There is at least one position. Both ends of its life need the GIL. A survey that is skipped
  // knows nothing, and leaves all the writes to one thread.
  Survey(const AxisPicks &picks, int64_t count, bool is_skipped = false);
  ~Survey();
  Survey(const Survey &) = delete;

  // Has each item written once, to a target of `size` rows. Gives the `watched` flags that rose.
  unsigned write(const Writer &writer, int64_t size, double each_ns, unsigned watched) const;

  Span whole{INT64_MIN, INT64_MAX};

private:
  int64_t block_end(int64_t block) const { return std::min((block + 1) * kSurveyBlock, count_); }
  Span rows_of(Span positions, int64_t size) const;
  Span owned_by(int64_t part, int64_t parts, int64_t size) const;
  bool sharing_pays(int64_t parts, int64_t size, double each_ns) const;
  void write_owned(const Writer &writer, Span owned, int64_t size) const;

  const AxisPicks picks_;
  const int64_t count_, block_count_;
  Span *blocks_ = nullptr; // null for an index that is too short to share
};
