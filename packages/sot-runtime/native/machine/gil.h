// Giving up the GIL, and calling Python, in a way that is safe while the interpreter exits.
//
// Before 3.14, CPython ends a daemon thread that then asks for the GIL by unwinding its stack.
// Destructors would run without the GIL, or abort the process. So here the thread sleeps for ever.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>

#include "confinement.h"

void take_gil(PyThreadState *state);

// Runs `work` with the GIL on any thread, unless the interpreter is exiting.
void with_gil(void (*work)(void *), void *closure);

// Throws `python_error`.
nanobind::object call_python(nanobind::handle callee, std::initializer_list<PyObject *> args = {});

// Lets other threads run meanwhile, if the work is long enough to be worth it.
class WithoutGil {
public:
  explicit WithoutGil(bool is_long)
      : state_(is_long && !is_confined() ? PyEval_SaveThread() : nullptr) {}
  ~WithoutGil() {
    if (state_)
      take_gil(state_);
  }
  WithoutGil(const WithoutGil &) = delete;

private:
  PyThreadState *state_;
};
