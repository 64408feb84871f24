#include "transfer.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "wide_code.h"

namespace {

struct TwoWords {
  uint64_t words[2];
};

// Calls `action` with plain bits as wide as an item.
template <class Action> void with_item_type(int itemsize, Action action) {
  switch (itemsize) {
  case 1:
    return action(uint8_t{});
  case 2:
    return action(uint16_t{});
  case 4:
    return action(uint32_t{});
  case 16:
    return action(TwoWords{});
  default:
    return action(uint64_t{});
  }
}

template <bool kGather> inline void move(char *array, void *tile, size_t bytes) {
  kGather ? std::memcpy(tile, array, bytes) : std::memcpy(array, tile, bytes);
}

// A step that the compiler knows lets it pick items out of whole vectors.
template <class Item, int kStep>
SOT_WIDE_CODE void gather_by(const char *__restrict array, int64_t count, Item *__restrict tile) {
  for (int64_t i = 0; i < count; ++i) {
    Item item;
    std::memcpy(&item, array + i * kStep * int64_t{sizeof item}, sizeof item);
    tile[i] = item;
  }
}

template <class Item, bool kGather>
void copy_run(char *array, int64_t stride, int64_t count, Item *tile) {
  constexpr int64_t size = sizeof(Item);
  if (stride == size)
    return move<kGather>(array, tile, count * size);
  if constexpr (kGather && size <= 8) {
    switch (stride) {
    case 0:
      return gather_by<Item, 0>(array, count, tile);
    case 2 * size:
      return gather_by<Item, 2>(array, count, tile);
    case 3 * size:
      return gather_by<Item, 3>(array, count, tile);
    case -size:
      return gather_by<Item, -1>(array, count, tile);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    move<kGather>(array + i * stride, tile + i, size);
}

constexpr int kLongestUnrolledRow = 8;

// As for `a[:, None]` beside points of three coordinates.
template <class Item, int kTimes>
SOT_WIDE_CODE void repeat_each(const char *__restrict array, int64_t count, Item *__restrict tile) {
  for (int64_t i = 0; i < count; ++i) {
    Item item;
    std::memcpy(&item, array + i * int64_t{sizeof item}, sizeof item);
    for (int time = 0; time < kTimes; ++time)
      tile[i * kTimes + time] = item;
  }
}

// As for one such point beside many.
template <class Item, int kLength>
SOT_WIDE_CODE void repeat_row(const char *array, int64_t stride, int64_t times, Item *tile) {
  Item row[kLength];
  for (int column = 0; column < kLength; ++column)
    std::memcpy(row + column, array + column * stride, sizeof(Item));
  for (int64_t time = 0; time < times; ++time)
    for (int column = 0; column < kLength; ++column)
      tile[time * kLength + column] = row[column];
}

// Copies whole rows of `kLength` items, or of any length if that is 0.
template <class Item, bool kGather, int kLength>
void copy_rows(char *row, int64_t row_stride, int64_t stride, int64_t rows, int64_t length,
               Item *tile) {
  if constexpr (kGather && kLength >= 2 && kLength <= 4 && sizeof(Item) <= 8) {
    if (stride == 0 && row_stride == sizeof(Item))
      return repeat_each<Item, kLength>(row, rows, tile);
    if (row_stride == 0)
      return repeat_row<Item, kLength>(row, stride, rows, tile);
  }
  if constexpr (kLength == 0) {
    for (; rows > 0; --rows, row += row_stride, tile += length)
      copy_run<Item, kGather>(row, stride, length, tile);
  } else if (stride == sizeof(Item)) {
    for (; rows > 0; --rows, row += row_stride, tile += kLength)
      move<kGather>(row, tile, kLength * sizeof(Item));
  } else {
    for (; rows > 0; --rows, row += row_stride, tile += kLength)
      for (int column = 0; column < kLength; ++column)
        move<kGather>(row + column * stride, tile + column, sizeof(Item));
  }
}

template <class Item, bool kGather, int kLength = kLongestUnrolledRow>
auto row_copier(int64_t length) {
  if constexpr (kLength < 2)
    return copy_rows<Item, kGather, 0>;
  else
    return length == kLength ? copy_rows<Item, kGather, kLength>
                             : row_copier<Item, kGather, kLength - 1>(length);
}

template <class Item, bool kGather>
void transfer(const Space &space, const Operand &operand, const int64_t *from, int64_t count,
              Item *tile) {
  const int last = space.ndim - 1;
  const int64_t length = space.row_length(), stride = operand.strides[last];
  const auto copy_whole_rows = row_copier<Item, kGather>(length);
  int64_t index[kMaxRank];
  std::memcpy(index, from, sizeof index);
  while (count > 0) {
    char *row = operand.data + space.offset(operand, index, last);
    int64_t done;
    if (last > 0 && index[last] == 0 && count >= length && !operand.rolled) {
      int64_t rows = space.shape[last - 1] - index[last - 1];
      if (rows * length > count)
        rows = count / length;
      copy_whole_rows(row, operand.strides[last - 1], stride, rows, length, tile);
      space.advance(index, last - 1, rows);
      done = rows * length;
    } else {
      const int64_t start = space.unrolled(operand, last, index[last]);
      done = std::min(count, length - std::max(start, index[last]));
      copy_run<Item, kGather>(row + start * stride, stride, done, tile);
      space.advance(index, last, done);
    }
    count -= done;
    tile += done;
  }
}

} // namespace

void gather(const Space &space, const Operand &operand, const int64_t *index, int64_t count,
            char *tile) {
  with_item_type(operand.itemsize, [&](auto item) {
    using Item = decltype(item);
    transfer<Item, true>(space, operand, index, count, reinterpret_cast<Item *>(tile));
  });
}

void scatter(const Space &space, const Operand &operand, const int64_t *index, int64_t count,
             char *tile) {
  with_item_type(operand.itemsize, [&](auto item) {
    using Item = decltype(item);
    transfer<Item, false>(space, operand, index, count, reinterpret_cast<Item *>(tile));
  });
}

void fill_items(char *target, const void *source, int itemsize, int64_t count) {
  with_item_type(itemsize, [&](auto item) {
    std::memcpy(&item, source, sizeof item);
    std::fill_n(reinterpret_cast<decltype(item) *>(target), count, item);
  });
}

void copy_items(char *target, int64_t target_stride, const char *source, int64_t source_stride,
                int itemsize, int64_t count) {
  with_item_type(itemsize, [&](auto item) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(target + i * target_stride, source + i * source_stride, sizeof item);
  });
}
