// Unlike `setitimer`'s, this timer is not the program's to change, and does not survive `exec`.
// It never fires in a thread that is waiting, and its signal is ignored by default.
#include "ticks.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "jit_function.h"

#ifdef __linux__
#include <sys/syscall.h>

namespace sot {
namespace {

timer_t timer;
pid_t timer_owner; // a forked child has no timer
const volatile int *depth;

// Compiled loops would leave and re-enter for each signal.
void on_signal(int number) {
  if (*depth == 0)
    PyErr_SetInterruptEx(number);
}

bool create_timer() {
  depth = &jit_depth();
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGURG;
  event._sigev_un._tid = syscall(SYS_gettid);
  if (sigaction(SIGURG, &action, nullptr) || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer))
    return false;
  timer_owner = getpid();
  return true;
}

PyObject *set_ticks(PyObject *, PyObject *args) {
  long microseconds;
  if (!PyArg_ParseTuple(args, "l:set_ticks", &microseconds))
    return nullptr;
  timespec period = {microseconds / 1000000, microseconds % 1000000 * 1000};
  itimerspec setting = {period, period};
  if ((timer_owner != getpid() && !create_timer()) || timer_settime(timer, 0, &setting, nullptr))
    return PyErr_SetFromErrno(PyExc_OSError);
  Py_RETURN_NONE;
}

#else

namespace sot {
namespace {

PyObject *set_ticks(PyObject *, PyObject *) {
  return PyErr_Format(PyExc_OSError, "hot loops can be found only on Linux");
}

#endif

PyMethodDef functions[] = {
    {"set_ticks", set_ticks, METH_VARARGS, "Set the period of SIGURG, or 0 to stop it."}, {}};

} // namespace

bool add_tick_functions(PyObject *module) { return PyModule_AddFunctions(module, functions) == 0; }

} // namespace sot
