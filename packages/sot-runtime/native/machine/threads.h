// A persistent pool of threads that share out numbered chunks of work.
#pragma once

#include <cstdint>

constexpr int kMaxThreads = 256;
constexpr double kLeastSharedNs = 10'000; // less work than this stays on one thread

int thread_count();

// How to divide work that would take one thread about `nanoseconds`. Best made with the GIL.
struct Division {
  explicit Division(double nanoseconds);

  int participants = 1;
  int64_t chunks = 1;
  bool is_long = false; // long enough to release the GIL and to wait for sleeping threads
  // The most participants that are BLAS's threads. Set it to 0 if the work calls BLAS.
  int borrowed = 0;
};

struct Job;

// One thread's way through a job: first a contiguous share that is the same on every launch, so
// that its cache stays warm, and then whatever the others have not begun.
class Share {
public:
  Share(Job *job, int participant) : participant(participant), job_(job) {}
  bool next(int64_t &chunk) { return job_ ? claim(chunk) : (chunk = 0, visited_++ == 0); }

  const int participant;

private:
  bool claim(int64_t &chunk);

  Job *job_; // null for one chunk on one thread
  int visited_ = 0;
};

void run_job(const Division &division, void (*body)(void *, Share &), void *closure);

// Calls `body(share)` here and on those other threads that start in time to be of use.
template <class Body> void in_parallel(const Division &division, Body body) {
  if (division.chunks == 1) {
    Share share(nullptr, 0);
    body(share);
  } else {
    run_job(
        division, [](void *closure, Share &share) { (*static_cast<Body *>(closure))(share); },
        &body);
  }
}

// Where part `part` begins when `count` things are divided into `parts` nearly equal parts.
inline int64_t part_start(int64_t count, int64_t parts, int64_t part) {
  if (part == 0 || part == parts)
    return part == 0 ? 0 : count;
  return count / parts * part + count % parts * part / parts;
}

// Calls `body(first, end)` on ranges that together cover `count` things.
template <class Body> void in_ranges(const Division &division, int64_t count, Body body) {
  in_parallel(division, [&](Share &share) {
    for (int64_t chunk; share.next(chunk);) {
      const int64_t first = part_start(count, division.chunks, chunk);
      if (const int64_t end = part_start(count, division.chunks, chunk + 1); first < end)
        body(first, end);
    }
  });
}
