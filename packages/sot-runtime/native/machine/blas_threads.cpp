#include "blas_threads.h"

#ifdef __linux__

#include "numpy_api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>

#include "exports.h"
#include "other_threads.h"
#include "threads.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kLookInterval = std::chrono::microseconds(200); // a look makes system calls
constexpr auto kMemory = std::chrono::milliseconds(2); // what ran longer ago may be asleep by now
constexpr int kPausePerStall = 20;

// What OpenBLAS exports if it has threads of its own. Any other BLAS leaves `run` null.
struct {
  int (*run)(int count, void (*job)(void *), void *first_argument, int stride);
  const volatile int *thread_count, *has_threads;
} blas;

// Tells whether threads are at work, by whether their clocks have moved just now.
class Activity {
public:
  template <class Read> bool is_seen(Clock::time_point now, Read read) {
    const int64_t before = now - read_at_ < kMemory ? reading_ : read();
    read_at_ = now;
    return (reading_ = read()) != before;
  }
  bool is_gone() const { return reading_ < 0; }

private:
  Clock::time_point read_at_;
  int64_t reading_ = 0;
};

unsigned long first_worker = 0; // 0 until it is known, as after a fork, which ends BLAS's threads
std::atomic<Clock::time_point> paused_until;
std::atomic<int64_t> borrowed_jobs;
bool always_borrows = false; // for tests, since a crowded machine may never show a worker running
// Held during a loan. At a fork or an exit BLAS ends its threads, and hangs if they are at work.
std::mutex loan_lock;

int worker_count() {
  return *blas.has_threads ? std::clamp(int{*blas.thread_count}, 1, kMaxThreads) - 1 : 0;
}

int look(Clock::time_point now) {
  static Activity worker, others;
  if (worker_count() == 0)
    return 0;
  if (first_worker && !worker.is_seen(now, [] { return time_used_by(first_worker); })) {
    first_worker = worker.is_gone() ? 0 : first_worker;
    return 0;
  }
  // BLAS may be busy with another thread's product, and then we would wait for its end.
  if (others.is_seen(now, time_used_by_other_python_threads))
    return 0;
  if (!first_worker) {
    unsigned long ids[2];
    const auto identify = [](void *id) {
      *static_cast<unsigned long *>(id) = PyThread_get_thread_native_id();
    };
    blas.run(2, identify, ids, sizeof *ids);
    first_worker = ids[1];
  }
  return worker_count();
}

void find_blas() {
  Dl_info numpy;
  if (!dladdr(&PyArray_Type, &numpy))
    return;
  // Only NumPy's own dependencies are searched, since SciPy brings another copy.
  void *library = dlopen(numpy.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  blas.thread_count = static_cast<int *>(dlsym(library, "blas_cpu_number"));
  blas.has_threads = static_cast<int *>(dlsym(library, "blas_server_avail"));
  const auto lock = [] { loan_lock.lock(); };
  const auto unlock = [] { loan_lock.unlock(); };
  if (library && blas.thread_count && blas.has_threads &&
      pthread_atfork(lock, unlock, unlock) == 0 && std::atexit(lock) == 0)
    blas.run = reinterpret_cast<decltype(blas.run)>(dlsym(library, "gotoblas_pthread"));
}

} // namespace

int borrowable_threads() {
  static Clock::time_point looked_at;
  static int count = 0;
  if (!blas.run || !PyGILState_Check())
    return 0;
  if (always_borrows)
    return worker_count();
  const auto now = Clock::now();
  if (now < paused_until.load(std::memory_order_relaxed))
    return 0;
  if (now - looked_at > kLookInterval) {
    looked_at = now;
    count = look(now);
  }
  return count;
}

void with_borrowed_threads(int count, void (*work)(void *, int), void *closure) {
  const std::unique_lock<std::mutex> held(loan_lock, std::try_to_lock);
  if (!held)
    return work(closure, 0);
  struct Loan {
    void (*work)(void *, int);
    void *closure;
    Clock::time_point own_end;
    std::atomic<bool> own_ended{false}, stalled{false};
  } loan{work, closure};
  struct Part {
    Loan *loan;
    int number;
  } parts[kMaxThreads];
  for (int i = 0; i <= count; ++i)
    parts[i] = {&loan, i};
  const auto run_part = [](void *argument) {
    const auto [loan, number] = *static_cast<Part *>(argument);
    if (loan->own_ended.load(std::memory_order_relaxed))
      return loan->stalled.store(true, std::memory_order_relaxed);
    loan->work(loan->closure, number);
    if (number == 0) {
      loan->own_end = Clock::now();
      loan->own_ended.store(true, std::memory_order_relaxed);
    }
  };
  blas.run(count + 1, run_part, parts, sizeof *parts);
  borrowed_jobs.fetch_add(1, std::memory_order_relaxed);
  // Unlike our own threads, BLAS's are waited for even if they cannot start, as on a crowded
  // machine. The pause keeps such waits to a small share of the time.
  if (loan.stalled) {
    const auto now = Clock::now();
    paused_until = now + (now - loan.own_end) * kPausePerStall;
  }
}

SOT_BIND(m) {
  find_blas();
  borrowable_threads(); // meeting BLAS's worker wakes it, and now it has time to fall asleep again
  m.def("borrowed_jobs", [] { return borrowed_jobs.load(); });
  m.def("always_borrow", [] { return always_borrows = blas.run != nullptr; });
}

#else

int borrowable_threads() { return 0; }
void with_borrowed_threads(int, void (*work)(void *, int), void *closure) { work(closure, 0); }

#endif
