#include "jit_function.h"

#include <structmember.h>

#include <algorithm>

#include "binding.h"
#include "cache.h"
#include "deep_call.h"
#include "hidden.h"

namespace sot {
namespace {

struct JitFunction {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject *function;
  PyObject *code; // what the cache was built for; a function's `__code__` can be replaced
  PyObject *cache;
  PyObject *driver;
  PyObject *dict;
  PyObject *weak_references;
  Py_ssize_t n_slots; // the parameters, with `*args` and `**kwargs`
  Py_ssize_t calls;
  Py_ssize_t fallbacks;
  char plain;
  char insists; // on compiled code even under a debugger, as the plain function is no equal of it
};

constexpr int max_depth = 24; // compiled calls take much more C stack than plain ones
thread_local int depth = 0;

PyObject *exit_type, *miss_name, *leave_name;

JitFunction *as_jit(PyObject *self) { return reinterpret_cast<JitFunction *>(self); }

PyObject *ask_driver(JitFunction *self, PyObject *method_name, PyObject *argument) {
  Signals signals(Signals::held);
  return PyObject_CallMethodOneArg(self->driver, method_name, argument);
}

// Gives the result of the call, or RUN_PLAIN.
PyObject *dispatch(JitFunction *self, PyObject *const *slots) {
  Ref outcome = Ref::steal(run_cached(self->cache, slots, self->n_slots));
  if (outcome.get() == cache_miss) {
    Ref list = Ref::steal(PyList_New(self->n_slots));
    if (!list)
      return nullptr;
    for (Py_ssize_t i = 0; i < self->n_slots; ++i)
      PyList_SET_ITEM(list.get(), i, Py_NewRef(slots[i]));
    return ask_driver(self, miss_name, list.get());
  }
  if (outcome && reinterpret_cast<PyObject *>(Py_TYPE(outcome.get())) == exit_type)
    return ask_driver(self, leave_name, outcome.get());
  return outcome.release();
}

PyObject *call_plain(JitFunction *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
  VisibleStack visible;
  return deep_vectorcall(self->function, args, nargsf, kwnames);
}

// Leaves every mistake to the plain function, which words it.
PyObject *bind_and_dispatch(JitFunction *self, PyObject *const *args, size_t nargsf,
                            PyObject *kwnames) {
  Scratch<16> slots(self->n_slots);
  std::fill_n(slots.data(), self->n_slots, nullptr);
  PyObject *result = nullptr;
  if (bind(self->function, args, PyVectorcall_NARGS(nargsf), kwnames, slots.data()))
    result = dispatch(self, slots.data());
  else if (!PyErr_Occurred())
    result = call_plain(self, args, nargsf, kwnames);
  std::for_each_n(slots.data(), self->n_slots, Py_DecRef);
  return result;
}

// Not inlined, so that deep plain recursion does not pay for its buffers.
[[gnu::noinline]] PyObject *call_compiled(JitFunction *self, PyObject *const *args, size_t nargsf,
                                          PyObject *kwnames) {
  if (PyFunction_GET_CODE(self->function) != self->code)
    return Py_NewRef(run_plain);
  Py_ssize_t n_given = PyVectorcall_NARGS(nargsf), n_missing = self->n_slots - n_given;
  if (kwnames || self->n_slots != as_code(self->code)->co_argcount)
    return bind_and_dispatch(self, args, nargsf, kwnames);
  if (n_missing == 0)
    return dispatch(self, args);

  Ref defaults = Ref::borrow(PyFunction_GET_DEFAULTS(self->function));
  Py_ssize_t n_defaults = defaults ? PyTuple_GET_SIZE(defaults.get()) : 0;
  if (n_missing < 0 || n_missing > n_defaults)
    return bind_and_dispatch(self, args, nargsf, kwnames);
  Scratch<16> slots(self->n_slots);
  std::copy_n(args, n_given, slots.data());
  for (Py_ssize_t i = 0; i < n_missing; ++i)
    slots.data()[n_given + i] = PyTuple_GET_ITEM(defaults.get(), n_defaults - n_missing + i);
  return dispatch(self, slots.data());
}

// The caller may be a driver, as under `verify`, whose hold on signals must not outlast its code.
[[gnu::noinline]] PyObject *call_nested(JitFunction *self, PyObject *const *args, size_t nargsf,
                                        PyObject *kwnames) {
  Signals signals(Signals::handled);
  return call_compiled(self, args, nargsf, kwnames);
}

PyObject *jit_call(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
  JitFunction *self = as_jit(callable);
  ++self->calls;
  int &nesting = depth;
  PyObject *result;
  if (++nesting > max_depth || self->plain || !interpreter::supported ||
      (interpreter::is_tracing() && !self->insists)) {
    result = call_plain(self, args, nargsf, kwnames);
  } else if (result = nesting == 1 ? call_compiled(self, args, nargsf, kwnames)
                                   : call_nested(self, args, nargsf, kwnames);
             result == run_plain) {
    Py_DECREF(result);
    ++self->fallbacks;
    result = call_plain(self, args, nargsf, kwnames);
  } else if (!result) {
    strip_hidden_traceback();
  }
  --nesting;
  return result;
}

PyObject *jit_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"function", "cache", "driver", nullptr};
  PyObject *function, *cache, *driver;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!OO:JitFunction", const_cast<char **>(names),
                                   &PyFunction_Type, &function, &cache, &driver))
    return nullptr;
  if (!is_cache(cache))
    return PyErr_Format(PyExc_TypeError, "cache must be a Cache, not %s", Py_TYPE(cache)->tp_name);
  if (!exit_type && !(exit_type = import_from("sot_runtime._native._machine", "Exit").release()))
    return nullptr;
  Ref update_wrapper = import_from("functools", "update_wrapper");
  Ref object = update_wrapper ? Ref::steal(type->tp_alloc(type, 0)) : Ref();
  if (!object)
    return nullptr;

  JitFunction *self = as_jit(object.get());
  self->vectorcall = jit_call;
  self->function = Py_NewRef(function);
  self->code = Py_NewRef(PyFunction_GET_CODE(function));
  self->cache = Py_NewRef(cache);
  self->driver = Py_NewRef(driver);
  PyCodeObject *code = as_code(self->code);
  self->n_slots = code->co_argcount + code->co_kwonlyargcount + bool(code->co_flags & CO_VARARGS) +
                  bool(code->co_flags & CO_VARKEYWORDS);
  return PyObject_CallFunctionObjArgs(update_wrapper.get(), object.get(), function, nullptr);
}

// There is no tp_clear: the fields are set once, so any cycle also runs through something mutable.
int jit_traverse(PyObject *object, visitproc visit, void *arg) {
  JitFunction *self = as_jit(object);
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(self->function);
  Py_VISIT(self->cache);
  Py_VISIT(self->driver);
  Py_VISIT(self->dict);
  return 0;
}

void jit_dealloc(PyObject *object) {
  JitFunction *self = as_jit(object);
  PyObject_GC_UnTrack(object);
  if (self->weak_references)
    PyObject_ClearWeakRefs(object);
  for (PyObject *field : {self->function, self->code, self->cache, self->driver, self->dict})
    Py_XDECREF(field);
  free_instance(object);
}

PyObject *jit_get(PyObject *self, PyObject *instance, PyObject *) {
  return !instance || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

PyObject *jit_repr(PyObject *self) {
  Ref name = Ref::steal(PyObject_GetAttrString(as_jit(self)->function, "__qualname__"));
  return name ? PyUnicode_FromFormat("<jit function %U at %p>", name.get(), self) : nullptr;
}

PyObject *jit_reduce(PyObject *self, PyObject *) {
  Ref reduce = import_from("sot_runtime._pickling", "reduce");
  return reduce ? PyObject_CallOneArg(reduce.get(), self) : nullptr;
}

// Like any function, it is its own copy.
PyObject *jit_copy(PyObject *self, PyObject *) { return Py_NewRef(self); }

// From 3.14 `update_wrapper` does not copy annotations, which are evaluated on first use.
PyObject *get_annotations(PyObject *object, void *) {
  JitFunction *self = as_jit(object);
  PyObject *own = self->dict ? PyDict_GetItemString(self->dict, "__annotations__") : nullptr;
  return own ? Py_NewRef(own) : PyObject_GetAttrString(self->function, "__annotations__");
}

int set_annotations(PyObject *self, PyObject *value, void *) {
  Ref dict = Ref::steal(PyObject_GenericGetDict(self, nullptr));
  Ref table = value ? Ref::borrow(value) : Ref::steal(PyDict_New());
  return dict && table ? PyDict_SetItemString(dict.get(), "__annotations__", table.get()) : -1;
}

PyMethodDef methods[] = {{"__reduce__", jit_reduce, METH_NOARGS, nullptr},
                         {"__copy__", jit_copy, METH_NOARGS, nullptr},
                         {"__deepcopy__", jit_copy, METH_O, nullptr},
                         {}};

PyGetSetDef properties[] = {
    {"__annotations__", get_annotations, set_annotations, nullptr, nullptr},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
    {}};

PyMemberDef members[] = {
    {"_function", T_OBJECT_EX, offsetof(JitFunction, function), READONLY, nullptr},
    {"_driver", T_OBJECT_EX, offsetof(JitFunction, driver), READONLY, nullptr},
    {"_calls", T_PYSSIZET, offsetof(JitFunction, calls), 0, nullptr},
    {"_fallbacks", T_PYSSIZET, offsetof(JitFunction, fallbacks), 0, nullptr},
    {"_plain", T_BOOL, offsetof(JitFunction, plain), 0, nullptr},
    {"_insists", T_BOOL, offsetof(JitFunction, insists), 0, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(JitFunction, dict), READONLY, nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(JitFunction, weak_references), READONLY, nullptr},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(JitFunction, vectorcall), READONLY, nullptr},
    {}};

PyType_Slot slots[] = {{Py_tp_new, slot(jit_new)},
                       {Py_tp_dealloc, slot(jit_dealloc)},
                       {Py_tp_traverse, slot(jit_traverse)},
                       {Py_tp_call, slot(PyVectorcall_Call)},
                       {Py_tp_descr_get, slot(jit_get)},
                       {Py_tp_repr, slot(jit_repr)},
                       {Py_tp_methods, methods},
                       {Py_tp_getset, properties},
                       {Py_tp_members, members},
                       {}};

PyType_Spec spec = {"sot_runtime._native._frames.JitFunction", sizeof(JitFunction), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                        Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
                    slots};

PyObject *call_uncompiled(PyObject *, PyObject *arguments) {
  PyObject *callee, *args, *kwargs;
  if (!PyArg_ParseTuple(arguments, "OO!O!:call_uncompiled", &callee, &PyTuple_Type, &args,
                        &PyDict_Type, &kwargs))
    return nullptr;
  VisibleStack visible;
  depth += max_depth;
  PyObject *result = PyObject_Call(callee, args, kwargs);
  depth -= max_depth;
  return result;
}

PyMethodDef functions[] = {{"call_uncompiled", call_uncompiled, METH_VARARGS,
                            "Make a call during which every compiled function runs plain."},
                           {}};

} // namespace

int &jit_depth() { return depth; }

bool add_jit_function_type(PyObject *module) {
  return PyModule_AddFunctions(module, functions) == 0 &&
         (miss_name = PyUnicode_InternFromString("miss")) &&
         (leave_name = PyUnicode_InternFromString("leave")) && add_type(module, spec);
}

} // namespace sot
