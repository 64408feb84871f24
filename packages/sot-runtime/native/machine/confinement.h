// While the trips of a loop are shared, the calling thread keeps the GIL and several threads run
// generated code. Each is then confined: it may not touch Python, start threads or work for long.
// Whatever would do so refuses, and the trip is undone and taken again in the usual way.
#pragma once

#include <atomic>

#include "numpy_api.h"
#include "threads.h"

class Confinement {
public:
  static constexpr int kFree = -1;

  // The calling thread is participant 0, and the others are its helpers.
  explicit Confinement(int participant) {
    participant_ = participant;
    threads_.fetch_add(1, std::memory_order_relaxed);
  }
  ~Confinement() {
    participant_ = kFree;
    threads_.fetch_sub(1, std::memory_order_relaxed);
  }
  Confinement(const Confinement &) = delete;

  // The count spares all other code the call that reads a thread's own variable.
  static int participant() {
    return __builtin_expect(threads_.load(std::memory_order_relaxed), 0) ? participant_ : kFree;
  }

private:
  alignas(64) static inline std::atomic<int> threads_{0};
  static inline thread_local int participant_ = kFree;
};

inline bool is_confined() { return Confinement::participant() != Confinement::kFree; }
inline bool is_helper() { return Confinement::participant() > 0; }

// The one `Stock` that the GIL guards, or a helper's own. That goes with its number and not with
// its thread, which a fork may end.
template <class Stock> Stock &stock() {
  struct alignas(64) Apart {
    Stock stock;
  };
  static Apart stocks[kMaxThreads];
  const int participant = Confinement::participant();
  return participant > 0 ? stocks[participant].stock : stocks[0].stock;
}

inline bool has_exception() { return !is_confined() && PyErr_Occurred(); }
