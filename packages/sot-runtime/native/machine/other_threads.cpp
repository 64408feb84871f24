#include "other_threads.h"

#include "numpy_api.h"

#include <time.h>

#include <chrono>
#include <fstream>
#include <string>

namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kLookInterval = std::chrono::milliseconds(1); // a look reads files

template <class Visit> void each_other_python_thread(Visit visit) {
  PyThreadState *const own = PyThreadState_Get();
  for (PyThreadState *each = PyInterpreterState_ThreadHead(own->interp); each;
       each = PyThreadState_Next(each))
    if (each != own && each->native_thread_id)
      visit(each->native_thread_id);
}

// A clock cannot tell this, since it also stands still while its thread waits for a processor.
bool sleeps(unsigned long thread_id) {
  std::string status; // "number (name) state ...", and the name may hold any character
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread_id) + "/stat"), status,
               '\0');
  const size_t end = status.rfind(')');
  return end == status.npos ? time_used_by(thread_id) < 0 : status.compare(end, 3, ") S") == 0;
}

} // namespace

int64_t time_used_by(unsigned long thread_id) {
  constexpr unsigned kSchedulerClockOfThread = 6; // as Linux numbers its clocks
  timespec used;
  if (clock_gettime(static_cast<clockid_t>(~thread_id << 3 | kSchedulerClockOfThread), &used) != 0)
    return -1;
  return used.tv_sec * 1'000'000'000LL + used.tv_nsec;
}

int64_t time_used_by_other_python_threads() {
  int64_t total = 0;
  each_other_python_thread([&](unsigned long id) { total += time_used_by(id); });
  return total;
}

bool other_python_threads_sleep() {
  static int64_t used_when_asleep = 0;
  static Clock::time_point seen_awake_at;
  const int64_t used = time_used_by_other_python_threads();
  if (used == 0 || used == used_when_asleep) // there are none, or none has run since the last look
    return true;
  const auto now = Clock::now();
  if (now - seen_awake_at < kLookInterval)
    return false;
  bool all_sleep = true;
  each_other_python_thread([&](unsigned long id) { all_sleep = all_sleep && sleeps(id); });
  if (all_sleep)
    used_when_asleep = used;
  else
    seen_awake_at = now;
  return all_sleep;
}
