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

#include "float_flags.h"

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

constexpr double kLeastShareNs = 5'000; // handing work to a spinning thread costs about a fifth
constexpr double kChunkNs = 10'000;
constexpr double kMostChunksPerThread = 32;
constexpr double kLongJobNs = 100'000;
constexpr auto kSpinTime = std::chrono::microseconds(200);

// Waits a moment, and now and then gives way to a thread that needs this processor.
void relax(unsigned turn) {
  if (turn % 256 == 0)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

class alignas(64) Worker {
public:
  // Null if the system has no thread to give.
  static Worker *start(int participant) {
    auto *worker = new Worker(participant);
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
        set_float_mode(job_->mode);
        Share share(job_, participant_);
        job_->body(job_->closure, share);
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

void forget_workers_after_fork() {
  pool.size = 1;
  pool.busy = false;
}

int grow_pool(int wanted) {
  static const int registration = pthread_atfork(nullptr, nullptr, forget_workers_after_fork);
  while (registration == 0 && pool.size < wanted &&
         (pool.workers[pool.size] = Worker::start(pool.size)))
    ++pool.size;
  return std::min(pool.size, wanted);
}

int usable_processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

int thread_limit = std::clamp(usable_processors(), 1, kMaxThreads);

} // namespace

int thread_count() { return thread_limit; }
void set_thread_count(int count) { thread_limit = count; }

Division::Division(double nanoseconds) : is_long(nanoseconds >= kLongJobNs) {
  if (nanoseconds < 2 * kLeastShareNs || thread_limit == 1)
    return;
  participants = static_cast<int>(std::min<double>(thread_limit, nanoseconds / kLeastShareNs));
  const double each = std::clamp(nanoseconds / participants / kChunkNs, 1.0, kMostChunksPerThread);
  chunks = participants * static_cast<int64_t>(each);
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
  job.participants = has_pool ? grow_pool(division.participants) : 1;
  job.mode = float_mode();
  for (int i = 0; i < job.participants; ++i) {
    job.queues[i].next.store(part_start(division.chunks, job.participants, i),
                             std::memory_order_relaxed);
    job.queues[i].end = part_start(division.chunks, job.participants, i + 1);
  }
  // Waking a thread costs more than a short job gains, unless more jobs are likely to follow.
  const bool wake = has_pool && (division.is_long || Clock::now() - pool.last_job_end < kSpinTime);
  for (int i = 1; i < job.participants; ++i)
    pool.workers[i]->offer(&job, wake);
  Share share(&job, 0);
  body(closure, share);
  for (int i = 1; i < job.participants; ++i)
    pool.workers[i]->finish();
  if (has_pool) {
    pool.last_job_end = Clock::now();
    pool.busy.store(false, std::memory_order_release);
  }
}
