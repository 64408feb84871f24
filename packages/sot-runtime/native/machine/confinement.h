// While the trips of a loop are shared, the calling thread keeps the GIL and several threads run
// generated code. Each is then confined: it may not touch Python, start threads or work for long.
// Whatever would do so refuses, and the trip is undone and taken again in the usual way.
#pragma once

#include <atomic>

#include "numpy_api.h"

class Confinement {
public:
  enum Role { kNone, kCaller, kHelper };

  explicit Confinement(Role role) {
    role_ = role;
    threads_.fetch_add(1, std::memory_order_relaxed);
  }
  ~Confinement() {
    role_ = kNone;
    threads_.fetch_sub(1, std::memory_order_relaxed);
  }
  Confinement(const Confinement &) = delete;

  // The count spares all other code the call that reads a thread's own variable.
  static Role role() {
    return __builtin_expect(threads_.load(std::memory_order_relaxed), 0) ? role_ : kNone;
  }

private:
  alignas(64) static inline std::atomic<int> threads_{0};
  static inline thread_local Role role_ = kNone;
};

inline bool is_confined() { return Confinement::role() != Confinement::kNone; }
inline bool is_helper() { return Confinement::role() == Confinement::kHelper; }

// The one `Stock` that the GIL guards, or a helper's own.
template <class Stock> Stock &stock() {
  static Stock guarded;
  static thread_local Stock own;
  return is_helper() ? own : guarded;
}

inline bool has_exception() { return !is_confined() && PyErr_Occurred(); }
