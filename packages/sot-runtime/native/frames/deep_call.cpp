#include "deep_call.h"

#include "interpreter.h"

#if defined(__GLIBC__) && SOT_SUPPORTED

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

namespace sot {
namespace {

constexpr size_t segment_size = 16 << 20;
constexpr size_t guard_size = 64 << 10;
// What 3.12 and 3.13 charge for entering the interpreter from C. A plain call is free.
constexpr int cost_of_entry = 2;

// Calls below this address move to a new segment. It leaves callees a quarter of the stack.
thread_local uintptr_t low_water = 0;

uintptr_t low_water_of(void *stack, size_t size) {
  return reinterpret_cast<uintptr_t>(stack) + size / 4;
}

[[gnu::noinline]] uintptr_t thread_low_water() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return 1; // unknown, so never reached
  void *stack;
  size_t size;
  pthread_attr_getstack(&attributes, &stack, &size);
  pthread_attr_destroy(&attributes);
  return low_water_of(stack, size);
}

struct Call {
  PyObject *callee;
  PyObject *const *args;
  size_t nargsf;
  PyObject *kwnames;
  PyObject *result;
};

thread_local Call *starting; // makecontext cannot pass a pointer

void start_call() {
  Call *call = starting;
  call->result = PyObject_Vectorcall(call->callee, call->args, call->nargsf, call->kwnames);
}

[[gnu::noinline]] PyObject *call_on_new_segment(Call call) {
  void *segment = mmap(nullptr, segment_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (segment == MAP_FAILED)
    return PyErr_NoMemory();
  mprotect(segment, guard_size, PROT_NONE);
  ucontext_t here, there;
  getcontext(&there);
  there.uc_stack.ss_sp = segment;
  there.uc_stack.ss_size = segment_size;
  there.uc_link = &here;
  makecontext(&there, start_call, 0);
  uintptr_t outer_low_water = std::exchange(low_water, low_water_of(segment, segment_size));
  starting = &call;
  auto bottom = reinterpret_cast<uintptr_t>(segment);
  auto outer_limits = interpreter::exchange_limits(
      {bottom + segment_size, bottom + 4 * guard_size, bottom + 2 * guard_size});
  swapcontext(&here, &there);
  interpreter::exchange_limits(outer_limits);
  low_water = outer_low_water;
  munmap(segment, segment_size);
  return call.result;
}

} // namespace

PyObject *deep_vectorcall(PyObject *callee, PyObject *const *args, size_t nargsf,
                          PyObject *kwnames) {
  if (low_water == 0)
    low_water = thread_low_water();
  bool is_low = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < low_water;
  interpreter::allow_c_recursion(cost_of_entry);
  PyObject *result = is_low ? call_on_new_segment({callee, args, nargsf, kwnames, nullptr})
                            : PyObject_Vectorcall(callee, args, nargsf, kwnames);
  interpreter::allow_c_recursion(-cost_of_entry);
  return result;
}

} // namespace sot

#else

PyObject *sot::deep_vectorcall(PyObject *callee, PyObject *const *args, size_t nargsf,
                               PyObject *kwnames) {
  return PyObject_Vectorcall(callee, args, nargsf, kwnames);
}

#endif
