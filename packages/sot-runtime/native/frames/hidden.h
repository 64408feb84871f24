// Keeps the runtime's own Python frames, whose globals hold `__sot_hidden__`, out of users' sight.
#pragma once

#include "interpreter.h"

namespace sot {

bool add_hidden_functions(PyObject *module);

// Holds signals, or lets their handlers run, for as long as it lives. The runtime's own Python code
// runs with them held: a KeyboardInterrupt there would pass by the user's `except` and `finally`.
class Signals {
public:
  enum State { handled, held };
  explicit Signals(State state) : were_held_(interpreter::hold_signals(state == held)) {}
  Signals(const Signals &) = delete;
  ~Signals() { interpreter::hold_signals(were_held_); }

private:
  const bool were_held_;
};

// For running the user's code: unlinks the hidden frames at the top of the stack while it lives.
class VisibleStack {
public:
  VisibleStack();
  VisibleStack(const VisibleStack &) = delete;
  ~VisibleStack() {
    if (hidden_top_)
      interpreter::set_top_frame(hidden_top_);
  }

private:
  Signals signals_{Signals::handled};
  interpreter::Frame *hidden_top_ = nullptr;
};

// Removes hidden frames from the traceback of the pending exception.
void strip_hidden_traceback();

} // namespace sot
