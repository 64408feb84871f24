// Reading, writing and listing what a contiguous boolean mask selects, with no array of positions.
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <numeric>

#include "exports.h"
#include "overlap.h"
#include "picks.h"
#include "wide_code.h"

namespace {

constexpr int64_t kWord = 64, kMostParts = 256;

SOT_WIDE_CODE int64_t count_true(const uint8_t *mask, int64_t length) {
  constexpr int64_t kBlock = 255 * kWord; // so that each lane's count fits in a byte
  const int64_t whole = length / kWord * kWord;
  int64_t count = 0;
  for (int64_t first = 0; first < whole; first += kBlock) {
    uint8_t lanes[kWord] = {};
    for (int64_t i = first, end = std::min(first + kBlock, whole); i < end; i += kWord)
      for (int64_t lane = 0; lane < kWord; ++lane)
        lanes[lane] += mask[i + lane] != 0;
    count += std::accumulate(lanes, lanes + kWord, 0u);
  }
  for (int64_t i = whole; i < length; ++i)
    count += mask[i] != 0;
  return count;
}

// A bit for each true byte, of at most a word's.
inline uint64_t bits_of(const uint8_t *mask, int64_t length) {
  uint64_t bits = 0;
  int64_t i = 0;
#if defined(__x86_64__)
  for (; i + 16 <= length; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(mask + i));
    const uint64_t zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128()));
    bits |= (zeros ^ 0xffff) << i;
  }
#endif
  for (; i < length; ++i)
    bits |= uint64_t{mask[i] != 0} << i;
  return bits;
}

// A range of a mask, and the range of the selection that its true elements are. Nothing goes past
// `stop`, even if another thread has written the mask since it was counted.
struct Part {
  // Calls `visit(position in the mask, position in the selection)`.
  template <class Visit> void each_true(Visit visit) const {
    const Part part = *this;
    for (int64_t word = part.first, at = part.start; word < part.end; word += kWord) {
      const int64_t left = part.end - word;
      uint64_t bits =
          left < kWord ? bits_of(part.mask + word, left) : bits_of(part.mask + word, kWord);
      for (; bits && at < part.stop; bits &= bits - 1)
        visit(word + __builtin_ctzll(bits), at++);
    }
  }

  const uint8_t *mask;
  int64_t first, end, start, stop;
};

// A mask that is cut into parts for threads, and counted.
class Selection {
public:
  Selection(const uint8_t *mask, int64_t length, double nanoseconds)
      : mask_(mask), length_(length), division_(nanoseconds) {
    division_.chunks = std::min(division_.chunks, kMostParts);
    starts_[0] = 0;
    all_ranges(division_.chunks, length * 0.03 / division_.chunks, [&](int64_t part, int64_t end) {
      for (; part < end; ++part)
        starts_[part + 1] = count_true(mask + edge(part), edge(part + 1) - edge(part));
      return true;
    });
    std::partial_sum(starts_, starts_ + division_.chunks + 1, starts_);
  }

  int64_t count() const { return starts_[division_.chunks]; }

  template <class Body> void each_part(Body body) const {
    WithoutGil released(division_.is_long);
    in_ranges(division_, division_.chunks, [&](int64_t part, int64_t) {
      body(Part{mask_, edge(part), edge(part + 1), starts_[part], starts_[part + 1]});
    });
  }

private:
  int64_t edge(int64_t part) const {
    return std::min(part_start((length_ + kWord - 1) / kWord, division_.chunks, part) * kWord,
                    length_);
  }

  const uint8_t *const mask_;
  const int64_t length_;
  Division division_;
  int64_t starts_[kMostParts + 1];
};

enum Direction { kCompress, kPlace, kList };

#if defined(__x86_64__)

// Moves the items of a part's whole words, and gives what is left of it.
template <Direction Way, int Size>
__attribute__((target("avx512f,avx512bw,bmi2,popcnt"))) Part move_words(Part part, char *spread,
                                                                        char *packed) {
  constexpr int kItems = 64 / Size; // to a vector
  for (; part.first + kWord <= part.end; part.first += kWord) {
    const __m512i bytes = _mm512_loadu_si512(part.mask + part.first);
    uint64_t bits = _mm512_test_epi8_mask(bytes, bytes);
    if (part.start + __builtin_popcountll(bits) > part.stop)
      break;
    if (!bits)
      continue;
    for (int64_t i = part.first; i < part.first + kWord; i += kItems, bits >>= kItems) {
      const unsigned items = bits & ((1u << kItems) - 1), count = __builtin_popcount(items);
      // Each bit is repeated for the four-byte lanes of its item.
      const __mmask16 lanes = Size == 4   ? items
                              : Size == 8 ? _pdep_u32(items, 0x5555) * 3
                                          : _pdep_u32(items, 0x1111) * 15;
      const __mmask16 leading = _bzhi_u32(0xffff, count * (Size / 4));
      char *const next = packed + part.start * Size;
      if (Way == kPlace) {
        const __m512i values = _mm512_maskz_loadu_epi32(leading, next);
        _mm512_mask_storeu_epi32(spread + i * Size, lanes,
                                 _mm512_maskz_expand_epi32(lanes, values));
      } else {
        const __m512i values = Way == kList ? _mm512_set_epi64(7, 6, 5, 4, 3, 2, 1, 0) + i
                                            : _mm512_loadu_si512(spread + i * Size);
        _mm512_mask_storeu_epi32(next, leading, _mm512_maskz_compress_epi32(lanes, values));
      }
      part.start += count;
    }
  }
  return part;
}

// Uses the processor's own instructions for this, if it has them and enough is selected.
template <Direction Way> Part move_vectors(Part part, int64_t size, char *spread, char *packed) {
  if (!__builtin_cpu_supports("avx512bw") || (part.stop - part.start) * 12 < part.end - part.first)
    return part;
  return size == 4    ? move_words<Way, 4>(part, spread, packed)
         : size == 8  ? move_words<Way, 8>(part, spread, packed)
         : size == 16 ? move_words<Way, 16>(part, spread, packed)
                      : part;
}

#else

template <Direction> Part move_vectors(Part part, int64_t, char *, char *) { return part; }

#endif

// Moves rows between `spread`, which the mask spans, and `packed`, which has the selected ones.
template <Direction Way>
bool move_rows(const Strided &spread, const uint8_t *mask, int64_t count, const Row &row,
               char *packed, int64_t step) {
  const int64_t length = spread.shape[0], stride = spread.strides[0];
  const double span_ns = std::min<int64_t>(row.bytes, 16) / 64.0;
  const Selection selection(mask, length, length * span_ns + count * row.copy_ns());
  if (selection.count() != count)
    return false;
  selection.each_part([&, data = spread.data](Part part) {
    if (row.is_dense && stride == row.bytes && step == row.bytes)
      part = move_vectors<Way>(part, row.bytes, data, packed);
    row.with_copy([=](auto copy) {
      part.each_true([=](int64_t i, int64_t at) {
        Way == kPlace ? copy(data + i * stride, packed + at * step)
                      : copy(packed + at * step, data + i * stride);
      });
    });
  });
  return true;
}

void list_coordinates(const Part &part, int64_t ndim, const int64_t *shape, int64_t *out) {
  const int64_t width = shape[ndim - 1];
  int64_t row[kMaxRank], row_end = 0;
  part.each_true([&](int64_t i, int64_t at) {
    if (i >= row_end) {
      const bool is_next = row_end && i < row_end + width && ++row[ndim - 2] < shape[ndim - 2];
      row_end = is_next ? row_end + width : (i / width + 1) * width;
      for (int64_t axis = ndim - 2, rest = i / width; !is_next && axis >= 0; rest /= shape[axis--])
        row[axis] = rest % shape[axis];
    }
    for (int64_t axis = 0; axis < ndim - 1; ++axis)
      out[at * ndim + axis] = row[axis];
    out[at * ndim + ndim - 1] = i - row_end + width;
  });
}

} // namespace

extern "C" int64_t sot_count_true(const uint8_t *mask, int64_t length) {
  std::atomic<int64_t> count{0};
  all_ranges(length, 0.03, [&](int64_t first, int64_t end) {
    count.fetch_add(count_true(mask + first, end - first), std::memory_order_relaxed);
    return true;
  });
  return count;
}

// The mask spans x's first axis. Like the next, this refuses unless `count` elements are true.
extern "C" int64_t sot_compress(int64_t itemsize, int64_t ndim, const int64_t *words,
                                const uint8_t *mask, int64_t count, char *out) {
  const Strided x(words, ndim);
  const Row row = row_out_of(x, itemsize, ndim, 1);
  return move_rows<kCompress>(x, mask, count, row, out, row.bytes);
}

// `values` is an address, and then a stride for each of x's axes.
extern "C" int64_t sot_place(int64_t itemsize, int64_t ndim, const int64_t *words,
                             const uint8_t *mask, int64_t count, const int64_t *values) {
  const Strided x(words, ndim);
  const int rank = static_cast<int>(ndim);
  const Region whole{words[0], itemsize, rank, x.shape, x.strides};
  int64_t shape[kMaxRank] = {count}, one = 1;
  std::copy(x.shape + 1, x.shape + ndim, shape + 1);
  // A mask may be its own target, as each word of it is read before it is written.
  const bool is_mask =
      words[0] == reinterpret_cast<int64_t>(mask) && ndim * itemsize == 1 && x.strides[0] == 1;
  return (is_mask ||
          surely_disjoint(whole, {reinterpret_cast<int64_t>(mask), 1, 1, x.shape, &one})) &&
         surely_disjoint(whole, {values[0], itemsize, rank, shape, values + 1}) &&
         !may_overlap_itself(whole) &&
         move_rows<kPlace>(x, mask, count,
                           Row(itemsize, ndim - 1, x.shape + 1, x.strides + 1, values + 2),
                           reinterpret_cast<char *>(values[0]), values[1]);
}

// One row of coordinates for each true element of a mask in C order. Null without memory.
extern "C" Array *sot_nonzero(int64_t ndim, const int64_t *words) {
  const Strided mask(words, ndim);
  int64_t strides[kMaxRank];
  const int64_t size = c_strides(1, ndim, mask.shape, strides);
  const Selection selection(reinterpret_cast<uint8_t *>(mask.data), size, size * 0.2 * ndim);
  const int64_t shape[2] = {selection.count(), ndim};
  Array *result = sot_array_new(NPY_INTP, 2, shape, false);
  if (!result)
    return nullptr;
  selection.each_part([&, out = reinterpret_cast<int64_t *>(result->data)](const Part &part) {
    if (ndim > 1)
      return list_coordinates(part, ndim, mask.shape, out);
    move_vectors<kList>(part, 8, nullptr, result->data).each_true([out](int64_t i, int64_t at) {
      out[at] = i;
    });
  });
  return result;
}

SOT_EXPORT(sot_count_true);
SOT_EXPORT(sot_compress);
SOT_EXPORT(sot_place);
SOT_EXPORT(sot_nonzero);
