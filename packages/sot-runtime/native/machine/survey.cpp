#include "survey.h"

#include "memory.h"
#include "wide_code.h"

namespace {

constexpr double kSurveyNs = 0.25, kSiftNs = 0.5; // for each position

} // namespace

SOT_WIDE_CODE Span span_of(const AxisPicks &picks, int64_t first, int64_t end) {
  int64_t low = INT64_MAX, high = INT64_MIN;
  const auto scan = [&](int64_t step) __attribute__((always_inline)) {
    const auto *positions = reinterpret_cast<const int64_t *>(picks.positions);
    for (int64_t i = first; i < end; ++i) {
      const int64_t position = positions[i * step];
      low = position < low ? position : low;
      high = position > high ? position : high;
    }
  };
  // A column of a list of edges is nearly as common as a contiguous index.
  picks.step == 8 ? scan(1) : picks.step == 16 ? scan(2) : scan(picks.step / 8);
  return {low, high};
}

Survey::Survey(const AxisPicks &picks, int64_t count, bool is_skipped)
    : picks_(picks), count_(count), block_count_((count + kSurveyBlock - 1) / kSurveyBlock) {
  if (is_skipped)
    return;
  if (block_count_ > 1)
    blocks_ = reinterpret_cast<Span *>(allocate_buffer(block_count_ * sizeof(Span)));
  if (!blocks_) {
    whole = span_of(picks, 0, count);
    return;
  }
  all_ranges(block_count_, kSurveyBlock * kSurveyNs, [&](int64_t first, int64_t end) {
    for (int64_t block = first; block < end; ++block)
      blocks_[block] = span_of(picks, block * kSurveyBlock, block_end(block));
    return true;
  });
  whole = blocks_[0];
  for (const Span *block = blocks_; block < blocks_ + block_count_; ++block)
    whole = {std::min(whole.low, block->low), std::max(whole.high, block->high)};
}

Survey::~Survey() { release_buffer(blocks_); }

Span Survey::rows_of(Span positions, int64_t size) const {
  return positions.low < 0 ? Span{0, size - 1} : positions;
}

Span Survey::owned_by(int64_t part, int64_t parts, int64_t size) const {
  const auto [low, high] = rows_of(whole, size);
  return {low + part_start(high - low + 1, parts, part),
          low + part_start(high - low + 1, parts, part + 1) - 1};
}

// Compares the busiest thread's work with all of it, taking a block's positions as evenly spread.
bool Survey::sharing_pays(int64_t parts, int64_t size, double each_ns) const {
  const int64_t skip = 1 + block_count_ / 64;
  for (int64_t part = 0; part < parts; ++part) {
    const Span owned = owned_by(part, parts, size);
    double own_ns = 0, all_ns = 0;
    for (int64_t block = 0; block < block_count_; block += skip, all_ns += each_ns) {
      const Span rows = rows_of(blocks_[block], size);
      const double common = std::min(rows.high, owned.high) - std::max(rows.low, owned.low) + 1;
      if (common > 0)
        own_ns += each_ns * common / (rows.high - rows.low + 1) + (owned.holds(rows) ? 0 : kSiftNs);
    }
    if (own_ns > 0.8 * all_ns)
      return false;
  }
  return true;
}

void Survey::write_owned(const Writer &writer, Span owned, int64_t size) const {
  const AxisPicks picks = picks_;
  const uint64_t width = owned.high - owned.low + 1;
  for (int64_t block = 0; block < block_count_; ++block) {
    const Span rows = rows_of(blocks_[block], size);
    const int64_t first = block * kSurveyBlock, end = block_end(block);
    if (owned.holds(rows)) {
      writer.write_run(first, end);
    } else if (owned.meets(rows)) {
      int64_t items[kSurveyBlock], count = 0;
      for (int64_t i = first; i < end; ++i) {
        const int64_t row = picks[i] + (picks[i] >> 63 & size);
        items[count] = i;
        count += static_cast<uint64_t>(row) - owned.low < width;
      }
      writer.write_listed(items, count);
    }
  }
}

unsigned Survey::write(const Writer &writer, int64_t size, double each_ns, unsigned watched) const {
  Division division(blocks_ ? count_ * each_ns : 0);
  if (division.participants > 1 && !sharing_pays(division.participants, size, each_ns))
    division.participants = 1;
  const int64_t parts = division.chunks = division.participants;
  WithoutGil released(count_ * each_ns > kLongWork);
  return flags_in_ranges(division, parts, watched, [&](int64_t part, int64_t) {
    parts == 1 ? writer.write_run(0, count_)
               : write_owned(writer, owned_by(part, parts, size), size);
  });
}
