// Shares the independent trips of a loop among threads.
//
// A trip may turn out to warn or raise, and then no later one may have happened. So the trips go in
// rounds, and each chunk of a round first saves what it may write.
//
// That can be more than the trips do write, such as whole rows for one column. Putting it back
// would undo anyone else's writes to the rest, so trips are shared only while nobody else can
// write.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <new>
#include <numeric>

#include "array.h"
#include "exports.h"
#include "other_threads.h"
#include "routines.h"

namespace {

constexpr double kLongEnoughToTimeNs = 1'500;
constexpr double kWorthSharingNs = 30'000;
constexpr double kLongestRoundNs = 2'000'000;
constexpr int64_t kSavedByAThread = 256 << 10; // bytes, so that they stay in its cache
constexpr int64_t kMostSaved = 8 << 20;
constexpr int64_t kPauseAfterFailure = 16; // trips
constexpr int64_t kPauseForOthers = 256;
constexpr double kPauseNs = 300'000; // between trials of a loop that is too short to share
constexpr int64_t kLongestPause = 4096;
constexpr int kMostCallersOfBlas = 32; // OpenBLAS has a fixed number of work spaces

// What the trips may write of one array. Its first axis goes from trip to trip.
struct Slab {
  char *data;
  int64_t itemsize, ndim;
  const int64_t *shape, *strides;
  const Array *array; // null for one on the stack
};

// False for memory that NumPy did not allocate, which another process may have mapped too.
bool is_private(const Slab &slab) {
  if (!slab.array)
    return true;
  PyObject *owner = (slab.array->base ? slab.array->base : slab.array)->object;
  if (!owner)
    return true;
  while (owner && PyArray_Check(owner)) {
    auto *ndarray = reinterpret_cast<PyArrayObject *>(owner);
    if (PyArray_CHKFLAGS(ndarray, NPY_ARRAY_OWNDATA))
      return true;
    owner = PyArray_BASE(ndarray);
  }
  return false;
}

// Generated code leaves as soon as a trip before its own has failed, or Python wants attention.
using Trips = int64_t (*)(const void *inputs, int64_t first, int64_t count, int64_t *results,
                          const std::atomic<int64_t> *failed, const uint8_t *attention);

struct SharedLoop {
  Trips trips;
  const void *inputs;
  const uint8_t *attention;
  int64_t count;
  int64_t granule;  // chunks are multiples of it, to fill vectors
  int64_t *results; // the loop's variables, of which the counters come first
  int64_t result_count, counter_count;
  const Slab *slabs;
  int64_t slab_count;
  double eagerness; // the factor by which to overrate the work
  int64_t may_call_blas;
  int64_t pause; // set to the number of trips that should pass before the next attempt
};

// Saves or restores the part of some trips, in the order of its memory. Returns its bytes.
int64_t copy(const Slab &slab, int64_t first, int64_t end, char *saved, bool restores) {
  int order[kMaxRank];
  std::iota(order, order + slab.ndim, 0);
  std::sort(order, order + slab.ndim,
            [&](int a, int b) { return std::abs(slab.strides[a]) > std::abs(slab.strides[b]); });
  int64_t shape[kMaxRank], strides[kMaxRank], dense[kMaxRank];
  for (int at = 0; at < slab.ndim; ++at) {
    shape[at] = order[at] == 0 ? end - first : slab.shape[order[at]];
    strides[at] = slab.strides[order[at]];
  }
  const int64_t bytes = c_strides(slab.itemsize, slab.ndim, shape, dense);
  char *const data = slab.data + first * slab.strides[0];
  const PairWalk walk(slab.ndim, shape, restores ? strides : dense, restores ? dense : strides);
  with_size(slab.itemsize, [&](auto size) {
    walk.copy<decltype(size)::value>(restores ? data : saved, restores ? saved : data);
  });
  return bytes;
}

double now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

class Sharer {
public:
  explicit Sharer(SharedLoop &loop) : loop_(loop) {
    for (const Slab *slab = loop.slabs; slab < loop.slabs + loop.slab_count; ++slab) {
      int64_t bytes = slab->itemsize;
      for (int64_t axis = 1; axis < slab->ndim; ++axis)
        bytes *= slab->shape[axis];
      trip_bytes_ += bytes;
    }
  }

  int64_t run() {
    loop_.pause = kLongestPause;
    if (thread_count() == 1 || 4 * loop_.granule * trip_bytes_ > kMostSaved ||
        !std::all_of(loop_.slabs, loop_.slabs + loop_.slab_count, is_private))
      return 0;
    if (loop_.slab_count > 0 && !other_python_threads_sleep()) {
      loop_.pause = kPauseForOthers;
      return 0;
    }
    const int64_t in_cache = std::max<int64_t>(kSavedByAThread / (trip_bytes_ + 1), loop_.granule);
    double each = 0; // nanoseconds a trip
    for (int64_t size = loop_.granule; done_ < loop_.count; size *= 4) {
      if (!round(size = next_size(std::min(size, in_cache)), Division(0)))
        return done_;
      each = working_ns_ * loop_.eagerness / size;
      if (each * size >= kLongEnoughToTimeNs || size >= in_cache)
        break;
    }
    // With two threads, saving must cost less than the work that the second one takes over.
    if (saving_ns_ > working_ns_ * loop_.eagerness * (thread_count() - 1) ||
        each * (loop_.count - done_) < kWorthSharingNs) {
      loop_.pause = static_cast<int64_t>(std::min<double>(kPauseNs / each, kLongestPause));
      loop_.pause = std::max(loop_.pause, kPauseAfterFailure);
      return done_;
    }
    const int64_t most = std::min(in_cache * thread_count(), kMostSaved / (trip_bytes_ + 1));
    while (done_ < loop_.count) {
      const double in_time = std::max<double>(kLongestRoundNs / each, 2 * loop_.granule);
      const int64_t size = next_size(std::min<double>(most, in_time * thread_count()));
      if (!round(size, Division(each * size)))
        return done_;
    }
    loop_.pause = 0;
    return done_;
  }

private:
  int64_t next_size(int64_t wanted) const {
    const int64_t size = std::max<int64_t>(wanted / loop_.granule, 1) * loop_.granule;
    const int64_t left = loop_.count - done_;
    return left < size + loop_.granule ? left : size;
  }

  void copy_trips(int64_t first, int64_t end, char *saved, bool restores) const {
    saved += (first - done_) * trip_bytes_;
    for (const Slab *slab = loop_.slabs; slab < loop_.slabs + loop_.slab_count; ++slab)
      saved += copy(*slab, first, end, saved, restores);
  }

  // False if it could not take all the trips. Those from `done_` on have then left no trace.
  bool round(int64_t size, Division division) {
    const int64_t granules = std::max<int64_t>(size / loop_.granule, 1);
    const int64_t chunks = division.chunks = std::min(division.chunks, granules);
    division.participants = static_cast<int>(std::min<int64_t>(division.participants, chunks));
    if (loop_.may_call_blas) {
      division.participants = std::min(division.participants, kMostCallersOfBlas);
      division.borrowed = 0;
    }
    const auto start = [&](int64_t chunk) {
      return done_ + (chunk == chunks ? size : part_start(granules, chunks, chunk) * loop_.granule);
    };
    const int64_t stride = loop_.result_count + 1, words = chunks * stride;
    if (!reserve(words + size * trip_bytes_ / 8 + 1))
      return false;
    char *const saved = reinterpret_cast<char *>(space_.get() + words);
    alignas(64) std::atomic<int64_t> failed{loop_.count}; // where the first such chunk starts
    in_parallel(division, [&](Share &share) {
      const Confinement confined(share.participant);
      for (int64_t chunk; share.next(chunk);) {
        const int64_t first = start(chunk), end = start(chunk + 1);
        int64_t *const results = space_.get() + chunk * stride;
        results[loop_.result_count] = first < failed.load(); // whether it has anything saved
        if (!results[loop_.result_count])
          continue;
        const double began = chunks == 1 ? now() : 0;
        copy_trips(first, end, saved, false);
        const double copied = chunks == 1 ? now() : 0;
        const bool is_whole =
            loop_.trips(loop_.inputs, first, end - first, results, &failed, loop_.attention);
        if (chunks == 1)
          saving_ns_ = copied - began, working_ns_ = std::max(now() - copied, 1.0);
        for (int64_t old = failed.load(); !is_whole && first < old;)
          failed.compare_exchange_weak(old, first);
      }
    });
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const int64_t *const results = space_.get() + chunk * stride;
      if (start(chunk) < failed)
        for (int64_t at = 0; at < loop_.result_count; ++at)
          loop_.results[at] = results[at] + (at < loop_.counter_count ? loop_.results[at] : 0);
      else if (results[loop_.result_count])
        copy_trips(start(chunk), start(chunk + 1), saved, true);
    }
    const bool is_whole = failed == loop_.count;
    done_ = is_whole ? done_ + size : failed.load();
    if (!is_whole)
      loop_.pause = done_ ? kPauseAfterFailure : 0; // the first trip often sets a flag for good
    return is_whole;
  }

  bool reserve(int64_t words) {
    if (words > reserved_)
      space_.reset(new (std::nothrow) int64_t[reserved_ = words]);
    return space_ != nullptr;
  }

  SharedLoop &loop_;
  int64_t trip_bytes_ = 0, done_ = 0, reserved_ = 0;
  double saving_ns_ = 0, working_ns_ = 0; // of the last round on one thread
  std::unique_ptr<int64_t[]> space_;
};

} // namespace

// Takes some of the loop's first trips, and returns how many.
extern "C" int64_t sot_share_trips(SharedLoop *loop) { return Sharer(*loop).run(); }

SOT_EXPORT(sot_share_trips);
