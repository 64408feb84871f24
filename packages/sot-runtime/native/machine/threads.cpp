#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "blas_threads.h"
#include "confinement.h"
#include "exports.h"
#include "float_flags.h"
#include "processors.h"

namespace nb = nanobind;

struct Job {
  struct alignas(64) Queue {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void (*body)(void *, Share &);
  void *closure;
  int participants;
  FloatMode mode;
  Queue queues[kMaxThreads];
};

namespace {

using Clock = std::chrono::steady_clock;

// Handing work to a spinning thread costs about a fifth of this.
constexpr double kLeastShareNs = kLeastSharedNs / 2;
constexpr double kChunkNs = 10'000;
constexpr double kMostChunksPerThread = 32;
constexpr double kLongJobNs = 100'000;
constexpr auto kSpinTime = std::chrono::milliseconds(1);

// Waits a moment, and now and then gives way to a thread that needs this processor.
void relax(unsigned turn) {
  if (turn % 256 == 0)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// Runs a job's body as one participant, on a thread that may not be ours.
void take_part(void *shared, int participant) {
  Job *job = static_cast<Job *>(shared);
  const FloatMode own = float_mode();
  if (participant != 0)
    set_float_mode(job->mode);
  Share share(job, participant);
  job->body(job->closure, share);
  if (participant != 0)
    set_float_mode(own);
}

class alignas(64) Worker {
public:
  // Null if the system has no thread to give.
  static Worker *start(int participant) {
    auto *worker = new (std::nothrow) Worker(participant);
    if (!worker)
      return nullptr;
    sigset_t all, previous; // signals must interrupt Python's threads, not ours
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      std::thread(&Worker::serve, worker).detach();
    } catch (const std::exception &) {
      delete worker;
      worker = nullptr;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return worker;
  }

  void offer(Job *job, bool wake) {
    job_ = job;
    state_ = kOffered;
    if (wake && sleeping_ && sleeping_.exchange(false)) {
      {
        std::lock_guard<std::mutex> hold(mutex_);
      }
      woken_.notify_one();
    }
  }

  // Withdraws the offer, or waits for the job's end if it was taken.
  void finish() {
    State offered = kOffered;
    if (!state_.compare_exchange_strong(offered, kIdle))
      for (unsigned turn = 1; state_.load(std::memory_order_acquire) != kIdle; ++turn)
        relax(turn);
  }

private:
  enum State { kIdle, kOffered, kRunning };

  explicit Worker(int participant) : participant_(participant) {}

  bool spin_for_job() {
    const auto deadline = Clock::now() + kSpinTime;
    for (unsigned turn = 1; turn % 64 != 0 || Clock::now() < deadline; ++turn) {
      State offered = kOffered;
      if (state_.load(std::memory_order_relaxed) == kOffered &&
          state_.compare_exchange_strong(offered, kRunning))
        return true;
      relax(turn);
    }
    return false;
  }

  void sleep() {
    std::unique_lock<std::mutex> hold(mutex_);
    sleeping_ = true;
    woken_.wait(hold, [&] { return !sleeping_ || state_ == kOffered; });
    sleeping_ = false;
  }

  void serve() {
    for (;;) {
      while (spin_for_job()) {
        take_part(job_, participant_);
        state_.store(kIdle, std::memory_order_release);
      }
      sleep();
    }
  }

  std::atomic<State> state_{kIdle};
  std::atomic<bool> sleeping_{false};
  Job *job_ = nullptr;
  const int participant_;
  std::mutex mutex_;
  std::condition_variable woken_;
};

// Workers are never destroyed, so that exiting does not wait for them.
struct Pool {
  std::atomic<bool> busy{false};
  int size = 1; // counts the launching thread, which is participant 0
  Worker *workers[kMaxThreads] = {};
  Clock::time_point last_job_end;
} pool;

// 0 until it is set or first needed, so that a process may narrow its affinity after the import.
std::atomic<int> chosen_count{0}, default_count{0};

void start_afresh_after_fork() {
  pool.size = 1;
  pool.busy = false;
  default_count = 0;
}

int grow_pool(int wanted) {
  while (pool.size < wanted && (pool.workers[pool.size] = Worker::start(pool.size)))
    ++pool.size;
  return std::min(pool.size, wanted);
}

void set_threads(nb::int_ count) {
  if (count < nb::int_(1))
    throw nb::value_error("the number of threads must be at least 1");
  chosen_count = count > nb::int_(kMaxThreads) ? kMaxThreads : nb::cast<int>(count);
}

} // namespace

int thread_count() {
  if (!chosen_count && !default_count)
    default_count = std::min(usable_processors(), kMaxThreads);
  return chosen_count ? chosen_count : default_count;
}

Division::Division(double nanoseconds) : is_long(nanoseconds >= kLongJobNs) {
  if (nanoseconds < kLeastSharedNs || is_confined() || thread_count() == 1)
    return;
  participants = static_cast<int>(std::min<double>(thread_count(), nanoseconds / kLeastShareNs));
  const double each = std::clamp(nanoseconds / participants / kChunkNs, 1.0, kMostChunksPerThread);
  chunks = participants * static_cast<int64_t>(each);
  borrowed = borrowable_threads();
}

bool Share::claim(int64_t &chunk) {
  for (; visited_ < job_->participants; ++visited_) {
    Job::Queue &queue = job_->queues[(participant + visited_) % job_->participants];
    if (queue.next.load(std::memory_order_relaxed) < queue.end &&
        (chunk = queue.next.fetch_add(1, std::memory_order_relaxed)) < queue.end)
      return true;
  }
  return false;
}

void run_job(const Division &division, void (*body)(void *, Share &), void *closure) {
  // While one Python thread has the pool, the others work alone.
  const bool has_pool = !pool.busy.exchange(true, std::memory_order_acquire);
  Job job;
  job.body = body;
  job.closure = closure;
  const int borrowed = has_pool ? std::min(division.borrowed, division.participants - 1) : 0;
  const int wanted = has_pool ? division.participants : 1;
  job.participants = wanted > borrowed + 1 ? std::max(grow_pool(wanted), borrowed + 1) : wanted;
  job.mode = float_mode();
  for (int i = 0; i < job.participants; ++i) {
    job.queues[i].next.store(part_start(division.chunks, job.participants, i),
                             std::memory_order_relaxed);
    job.queues[i].end = part_start(division.chunks, job.participants, i + 1);
  }
  // Waking a thread costs more than a short job gains, unless more jobs are likely to follow.
  const bool wake = has_pool && (division.is_long || Clock::now() - pool.last_job_end < kSpinTime);
  for (int i = borrowed + 1; i < job.participants; ++i)
    pool.workers[i]->offer(&job, wake);
  borrowed ? with_borrowed_threads(borrowed, take_part, &job) : take_part(&job, 0);
  for (int i = borrowed + 1; i < job.participants; ++i)
    pool.workers[i]->finish();
  if (has_pool) {
    pool.last_job_end = Clock::now();
    pool.busy.store(false, std::memory_order_release);
  }
}

SOT_BIND(m) {
  if (pthread_atfork(nullptr, nullptr, start_afresh_after_fork) != 0)
    throw std::bad_alloc();
  m.def("set_threads", set_threads, nb::arg("count"));
  m.def("get_threads", thread_count);
}
