#include "witnesses.h"

#include "gil.h"

namespace nb = nanobind;

namespace {
constexpr size_t kBatchBytes = size_t{1} << 20;
}

void Witnesses::add(char *const *loads, int64_t count, bool can_take_gil) {
  Batch full;
  {
    std::lock_guard<std::mutex> hold(mutex_);
    used_ = true;
    size_t bytes = 0;
    try {
      batch_.resize(plan_.n_loads);
      for (int i = 0; i < plan_.n_loads; ++i)
        bytes += batch_[i].append(loads[i], count * plan_.itemsizes[i]).size();
    } catch (const std::bad_alloc &) {
      out_of_memory_ = true;
      batch_.clear();
    }
    if (bytes < kBatchBytes || !can_take_gil)
      return;
    full.swap(batch_);
  }
  auto sift = [&] { hand_over("sift", full); };
  with_gil([](void *closure) { (*static_cast<decltype(sift) *>(closure))(); }, &sift);
}

// An exception waits until the kernel is done, so that no array is left half written.
void Witnesses::hand_over(const char *method, const Batch &batch) {
  if (error_type_)
    return;
  try {
    nb::list columns;
    for (const std::string &column : batch)
      columns.append(nb::bytes(column.data(), column.size()));
    nb::list fresh; // allocating may run other threads, so only then look at `kept_`
    if (!kept_)
      kept_ = fresh.release().ptr();
    const nb::bytes scalars(scalars_, plan_.n_scalars * sizeof(int64_t));
    call_python(nb::getattr(plan_.replayer, method), {kept_, columns.ptr(), scalars.ptr()});
    return;
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::exception &) {
    PyErr_NoMemory();
  }
  if (error_type_)
    PyErr_Clear();
  else
    PyErr_Fetch(&error_type_, &error_, &traceback_);
}

bool Witnesses::report(bool warn) {
  if (warn && !out_of_memory_)
    hand_over("replay", batch_);
  Py_CLEAR(kept_);
  if (error_type_)
    PyErr_Restore(error_type_, error_, traceback_);
  else if (out_of_memory_)
    PyErr_NoMemory();
  return !error_type_ && !out_of_memory_;
}
