// Up to 3.12, a frame notes the last instruction that it started, and one flag asks every thread
// for attention.
#pragma once

#include "base.h"

namespace sot::interpreter::version {

constexpr int handler_lag = 0;

inline Frame *&top_frame(PyThreadState *thread) { return thread->cframe->current_frame; }
inline PyCodeObject *code_of(Frame *frame) { return frame->f_code; }
inline void stand_in(Frame *frame, _Py_CODEUNIT *unit) { frame->prev_instr = unit; }
inline void stand_before(Frame *frame, _Py_CODEUNIT *unit) { frame->prev_instr = unit - 1; }

inline void suspend(PyGenObject *generator, Frame *frame, _Py_CODEUNIT *yield, bool) {
  frame->prev_instr = yield;
  generator->gi_frame_state = FRAME_SUSPENDED;
}

inline const uint8_t *attention_flag(PyThreadState *thread) {
  return low_byte(thread->interp->ceval.eval_breaker);
}

// Raises the flag for a signal that came while no thread could handle it.
inline void recall_signals(PyThreadState *thread) {
  if (_Py_atomic_load(&_PyRuntime.ceval.signals_pending))
    _Py_atomic_store(&thread->interp->ceval.eval_breaker, 1);
}

// Taking the GIL recomputes the attention flag, and raises the request for an asynchronous
// exception again in the thread that has one.
inline void yield_gil(PyThreadState *thread) {
  thread->interp->ceval.pending.async_exc = 0;
  PyEval_RestoreThread(PyEval_SaveThread());
}

// A flag that nothing lowers would keep 3.11 on one instruction for ever under a profiler.
inline void put_off_signals(PyThreadState *thread) {
  if (*attention_flag(thread))
    yield_gil(thread);
}

inline bool attend(PyThreadState *thread) {
  if (Py_MakePendingCalls() < 0 || PyErr_CheckSignals() < 0) // the second collects garbage too
    return false;
  yield_gil(thread);
  Ref error = Ref::steal(std::exchange(thread->async_exc, nullptr));
  if (!error)
    return true;
  yield_gil(thread);
  PyErr_SetNone(error.get());
  return false;
}

} // namespace sot::interpreter::version
