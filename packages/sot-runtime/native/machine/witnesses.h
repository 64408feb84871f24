// The inputs of tiles that raised a float flag. NumPy recomputes them to give its own warnings.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "plan.h"

class Witnesses {
public:
  Witnesses(const Plan &plan, const int64_t *scalars) : plan_(plan), scalars_(scalars) {}

  // Copies a tile's loads; any thread may call it. If `can_take_gil`, a full batch goes to Python,
  // which keeps it only if it shows something new. Launches that hold the GIL are too short to
  // need that.
  void add(char *const *loads, int64_t count, bool can_take_gil);

  // Call once, with the GIL. Warns if asked to. Returns false with an exception set on failure.
  bool finish(bool warn) { return !used_ || report(warn); }

private:
  using Batch = std::vector<std::string>; // the bytes of each load

  void hand_over(const char *method, const Batch &batch);
  bool report(bool warn);

  const Plan &plan_;
  const int64_t *scalars_;

  std::mutex mutex_;
  bool used_ = false;
  bool out_of_memory_ = false;
  Batch batch_;

  // Guarded by the GIL.
  PyObject *kept_ = nullptr;
  PyObject *error_type_ = nullptr, *error_ = nullptr, *traceback_ = nullptr;
};
