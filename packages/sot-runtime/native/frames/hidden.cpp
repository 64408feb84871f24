#include "hidden.h"

namespace sot {
namespace {

PyObject *hidden_key;

bool is_hidden(PyObject *globals) { return PyDict_GetItem(globals, hidden_key) != nullptr; }

PyObject *call_uninterrupted(PyObject *, PyObject *const *args, Py_ssize_t count) {
  if (count == 0)
    return PyErr_Format(PyExc_TypeError, "call_uninterrupted() needs something to call");
  Signals signals(Signals::held);
  return PyObject_Vectorcall(args[0], args + 1, count - 1, nullptr);
}

PyObject *handle_signals(PyObject *, PyObject *) {
  VisibleStack visible;
  return PyErr_CheckSignals() < 0 ? nullptr : Py_NewRef(Py_None);
}

PyMethodDef functions[] = {
    {"call_uninterrupted", method(call_uninterrupted), METH_FASTCALL,
     "Call the first argument with the others, with signals held."},
    {"handle_signals", handle_signals, METH_NOARGS, "Run the handlers of the signals that wait."},
    {}};

} // namespace

bool add_hidden_functions(PyObject *module) {
  return (hidden_key = PyUnicode_InternFromString("__sot_hidden__")) &&
         PyModule_AddFunctions(module, functions) == 0;
}

VisibleStack::VisibleStack() {
  interpreter::Frame *top = interpreter::top_frame(), *visible = top;
  for (interpreter::Frame *frame = top; frame; frame = interpreter::caller_of(frame)) {
    PyObject *globals = interpreter::globals_of(frame);
    if (!globals)
      continue;
    if (!is_hidden(globals))
      break;
    visible = interpreter::caller_of(frame);
  }
  if (visible != top) {
    hidden_top_ = top;
    interpreter::set_top_frame(visible);
  }
}

void strip_hidden_traceback() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  auto *first = reinterpret_cast<PyTracebackObject *>(traceback);
  // Freeing a frame can run finalizers, so that waits until the list is whole again.
  std::vector<Ref> removed;
  for (PyTracebackObject **link = &first; *link;) {
    PyTracebackObject *entry = *link;
    if (is_hidden(Ref::steal(PyFrame_GetGlobals(entry->tb_frame)).get())) {
      Py_XINCREF(entry->tb_next);
      *link = entry->tb_next;
      removed.push_back(Ref::steal(reinterpret_cast<PyObject *>(entry)));
    } else {
      link = &entry->tb_next;
    }
  }
  traceback = reinterpret_cast<PyObject *>(first);
  if (!removed.empty() && value && PyExceptionInstance_Check(value))
    PyException_SetTraceback(value, traceback ? traceback : Py_None);
  removed.clear();
  PyErr_Restore(type, value, traceback);
}

} // namespace sot
