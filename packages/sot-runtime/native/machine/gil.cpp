#include "gil.h"

#include <unistd.h>

namespace nb = nanobind;

namespace {

// Not inlined, since a `noexcept` caller would abort before this frame's destructor ran.
template <class Call> [[gnu::noinline]] void or_sleep(Call call) {
  struct Trap {
    ~Trap() {
      while (is_set)
        pause();
    }
    bool is_set = true;
  } trap;
  call();
  trap.is_set = false;
}

} // namespace

void take_gil(PyThreadState *state) {
  or_sleep([=] { PyEval_RestoreThread(state); });
}

void with_gil(void (*work)(void *), void *closure) {
  if (!Py_IsInitialized())
    return;
  PyGILState_STATE state;
  or_sleep([&] { state = PyGILState_Ensure(); });
  work(closure);
  or_sleep([=] { PyGILState_Release(state); });
}

nb::object call_python(nb::handle callee, std::initializer_list<PyObject *> args) {
  PyObject *result;
  or_sleep([&] { result = PyObject_Vectorcall(callee.ptr(), args.begin(), args.size(), nullptr); });
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}
