// Searching and interpolating. Many keys in a table that proves to be sorted are sought side by
// side. Other searches probe the same elements as NumPy's do, so that they agree with it on any
// table.
#include <algorithm>
#include <cmath>

#include "exports.h"
#include "memory.h"
#include "routines.h"
#include "wide_code.h"

namespace {

constexpr int64_t kBatch = 128, kFewKeys = 16;

// NumPy's order, in which NaN comes last.
template <class T> bool before(T a, T b) { return (a < b) | ((b != b) & (a == a)); }

// The first position from `low` up to `high` whose element is not `passed`.
template <class T, class Passed>
int64_t bisect(const Vector<T> &table, int64_t low, int64_t high, Passed passed) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    const int64_t onward = -static_cast<int64_t>(passed(table[middle])); // a mask, not a branch
    low += (middle + 1 - low) & onward;
    high = middle + ((high - middle) & onward);
  }
  return low;
}

template <bool Right, class T> bool passes(T element, T key) {
  return Right ? !before(key, element) : before(element, key);
}

// Before NumPy 2.5, the last key's place bounds this one's from one side.
template <class T, bool Right>
void search_in_turn(const Vector<T> table, int64_t count, const T *keys, int64_t *out) {
  for (int64_t i = 0; i < count; ++i) {
    const T key = keys[i];
    const bool rises = i == 0 || passes<Right>(keys[i - 1], key);
    const int64_t last = i ? out[i - 1] : 0;
    out[i] = bisect(table, rises ? last : 0, rises ? table.size : std::min(last + 1, table.size),
                    [&](T element) { return passes<Right>(element, key); });
  }
}

// From NumPy 2.5 on, every key starts with the whole table and takes steps of the same lengths.
template <class T, bool Right>
void search_in_step(const Vector<T> table, int64_t count, const T *keys, int64_t *out) {
  std::fill_n(out, count, 0);
  for (int64_t left = table.size; left > 0;) {
    const int64_t ahead = left / 2, step = std::max<int64_t>(ahead, 1);
    for (int64_t i = 0; i < count; ++i)
      out[i] += step & -static_cast<int64_t>(passes<Right>(table[out[i] + ahead], keys[i]));
    left -= step;
  }
}

// The last point at or before `key`, which lies within the table. It is sought near `guess` first.
int64_t find_segment(const Vector<double> &xs, double key, int64_t guess) {
  constexpr int64_t kNear = 8;
  if (xs.size <= 4) {
    int64_t point = 0;
    while (point + 1 < xs.size && key >= xs[point + 1])
      ++point;
    return point;
  }
  guess = std::clamp<int64_t>(guess, 1, xs.size - 3);
  int64_t low = 0, high = xs.size;
  if (key < xs[guess]) {
    if (!(key < xs[guess - 1]))
      return guess - 1;
    high = guess - 1;
    low = guess > kNear && key >= xs[guess - kNear] ? guess - kNear : 0;
  } else {
    for (int64_t point : {guess, guess + 1})
      if (key < xs[point + 1])
        return point;
    low = guess + 2;
    high = guess + kNear + 1 < xs.size && key < xs[guess + kNear] ? guess + kNear : xs.size;
  }
  return bisect(xs, low, high, [key](double x) { return key >= x; }) - 1;
}

double on_segment(const Vector<double> &xs, const Vector<double> &ys, int64_t point, double key) {
  if (point == xs.size - 1 || xs[point] == key)
    return ys[point];
  const double slope = (ys[point + 1] - ys[point]) / (xs[point + 1] - xs[point]);
  double value = slope * (key - xs[point]) + ys[point];
  if (std::isnan(value)) // an infinity at one end may leave the other usable
    value = slope * (key - xs[point + 1]) + ys[point + 1];
  return std::isnan(value) && ys[point] == ys[point + 1] ? ys[point] : value;
}

template <class T> SOT_WIDE_CODE bool rises(const T *items, int64_t count) {
  int64_t rising = 0;
  for (int64_t i = 1; i < count; ++i)
    rising += items[i - 1] <= items[i];
  return rising >= count - 1;
}

// A contiguous form of a table, if it is sorted and there are enough keys to repay finding out.
template <class T> class SortedTable {
public:
  SortedTable(const Vector<T> table, int64_t keys) : size_(table.size), numbers_(table.size) {
    if (keys < kFewKeys || size_ == 0 || size_ > 16 * keys)
      return;
    while (numbers_ > 0 && table[numbers_ - 1] != table[numbers_ - 1])
      --numbers_;
    if (table.stride == sizeof(T))
      items_ = reinterpret_cast<const T *>(table.data);
    else if ((items_ = copy_ = reinterpret_cast<T *>(allocate_buffer(size_ * sizeof(T)))))
      for (int64_t i = 0; i < size_; ++i)
        copy_[i] = table[i];
    if (items_ && !rises(items_, numbers_))
      items_ = nullptr;
  }
  ~SortedTable() { release_buffer(copy_); }
  SortedTable(const SortedTable &) = delete;

  explicit operator bool() const { return items_; }
  bool has_nan() const { return numbers_ < size_; }
  double search_ns() const { return 0.5 * (66 - __builtin_clzll(size_)); }

  // Finds the places of at most `kBatch` keys.
  template <bool Right> void search(const T *keys, int64_t count, int64_t *out) const {
    int64_t ends[2] = {0, numbers_};
    if (count > kFewKeys && rises(keys, count)) {
      const T outermost[2] = {keys[0], keys[count - 1]};
      halve<Right>(outermost, 2, 0, numbers_, ends);
      if (ends[1] - ends[0] < 2 * count) {
        for (int64_t i = 0, place = ends[0]; i < count; out[i++] = place)
          while (place < ends[1] && (Right ? items_[place] <= keys[i] : items_[place] < keys[i]))
            ++place;
        return;
      }
    }
    halve<Right>(keys, count, ends[0], ends[1] - ends[0], out);
    for (int64_t i = 0; i < count; ++i)
      if (keys[i] != keys[i])
        out[i] = Right ? size_ : numbers_;
  }

private:
  // All the keys take each step together, so that none waits for a load or a branch.
  template <bool Right>
  void halve(const T *keys, int64_t count, int64_t first, int64_t length,
             int64_t *__restrict out) const {
    std::fill_n(out, count, first);
    while (length > 0) {
      const int64_t step = length - length / 2;
      const T *const last_passed = items_ + step - 1;
      for (int64_t i = 0; i < count; ++i) {
        const T item = last_passed[out[i]];
        out[i] += step & -static_cast<int64_t>(Right ? item <= keys[i] : item < keys[i]);
      }
      length -= step;
    }
  }

  int64_t size_, numbers_; // the rest are NaNs
  const T *items_ = nullptr;
  T *copy_ = nullptr;
};

template <class Batch> void in_batches(int64_t count, double each_ns, Batch batch) {
  all_ranges(count, each_ns, [&](int64_t first, int64_t end) {
    for (; first < end; first += kBatch)
      batch(first, std::min(kBatch, end - first));
    return true;
  });
}

template <class T, bool Right>
void search_all(const Vector<T> table, bool in_step, int64_t count, const T *keys, int64_t *out) {
  if (const SortedTable<T> sorted(table, count); sorted)
    return in_batches(count, sorted.search_ns(), [&](int64_t first, int64_t length) {
      sorted.template search<Right>(keys + first, length, out + first);
    });
  WithoutGil released(count > kLongWork / 8);
  (in_step ? search_in_step<T, Right> : search_in_turn<T, Right>)(table, count, keys, out);
}

} // namespace

extern "C" void sot_searchsorted(int64_t itemsize, int64_t kind, const int64_t *table,
                                 int64_t right, int64_t in_step, int64_t count, const char *keys,
                                 int64_t *out) {
  with_type(kind, itemsize, [&](auto zero) {
    using T = decltype(zero);
    (right ? search_all<T, true> : search_all<T, false>)(Vector<T>(table), in_step, count,
                                                         reinterpret_cast<const T *>(keys), out);
  });
}

extern "C" void sot_interp(const int64_t *x_words, const int64_t *y_words, double left,
                           double right, int64_t count, const double *keys, double *out) {
  const Vector<double> xs(x_words), ys(y_words);
  const double highest = xs[xs.size - 1];
  const auto value_at = [=](double key, int64_t point) {
    if (std::isnan(key))
      return xs.size == 1 ? ys[0] : key;
    return key > highest ? right : point < 0 ? left : on_segment(xs, ys, point, key);
  };
  if (const SortedTable<double> sorted(xs, count); sorted && !sorted.has_nan())
    return in_batches(count, sorted.search_ns() + 2, [&](int64_t first, int64_t length) {
      int64_t passed[kBatch];
      sorted.search<true>(keys + first, length, passed);
      for (int64_t i = 0; i < length; ++i)
        out[first + i] = value_at(keys[first + i], passed[i] - 1);
    });
  WithoutGil released(count > kLongWork / 8);
  for (int64_t i = 0, point = 0; i < count; ++i) {
    const double key = keys[i];
    if (!std::isnan(key))
      point = key > highest ? xs.size : key < xs[0] ? -1 : find_segment(xs, key, point);
    out[i] = value_at(key, point);
  }
}

SOT_EXPORT(sot_searchsorted);
SOT_EXPORT(sot_interp);
