// Keeps the runtime's own Python frames, whose globals hold `__sot_hidden__`, out of users' sight.
#pragma once

#include "interpreter.h"

namespace sot {

bool init_hidden();

// Unlinks the hidden frames at the top of the stack for as long as it lives.
class VisibleStack {
public:
  VisibleStack();
  VisibleStack(const VisibleStack &) = delete;
  ~VisibleStack() {
    if (hidden_top_)
      interpreter::set_top_frame(hidden_top_);
  }

private:
  interpreter::Frame *hidden_top_ = nullptr;
};

// Removes hidden frames from the traceback of the pending exception.
void strip_hidden_traceback();

} // namespace sot
