#include "cache.h"

#include <structmember.h>

#include <algorithm>
#include <vector>

#include "containers.h"
#include "hidden.h"
#include "sot_guards_api.h"

namespace sot {
namespace {

struct Cache {
  PyObject ob_base;
  PyObject *tree;
  Py_ssize_t most_inputs;
  char closed;
  std::vector<PyObject *> *programs; // of each chain; null to run the plain function
};

PyTypeObject *cache_type;
const SotGuardsApi *guards;

Cache *as_cache(PyObject *self) { return reinterpret_cast<Cache *>(self); }

// `on_hit` runs once the program's inputs no longer depend on the slots.
template <typename OnHit>
PyObject *look_up_and_run(Cache *cache, PyObject *const *slots, Py_ssize_t n_slots, OnHit on_hit) {
  Scratch<256> room(cache->most_inputs);
  PyObject **inputs = room.data();
  Py_ssize_t n_inputs = 0;
  int chain = guards->lookup(cache->tree, slots, n_slots, inputs, &n_inputs);
  if (chain == SOT_GUARDS_ERROR)
    return nullptr;
  if (chain == SOT_GUARDS_MISS)
    return Py_NewRef(cache->closed ? run_plain : cache_miss);

  bool known = static_cast<size_t>(chain) < cache->programs->size();
  PyObject *program = known ? (*cache->programs)[chain] : nullptr, *result = nullptr;
  if (!program)
    result = Py_NewRef(run_plain);
  else if (on_hit())
    result = PyObject_Vectorcall(program, inputs, n_inputs, nullptr);
  release_all(inputs, n_inputs);
  return result;
}

bool import_guards() {
  auto *api = static_cast<const SotGuardsApi *>(PyCapsule_Import(SOT_GUARDS_CAPSULE, 0));
  if (api && api->version < SOT_GUARDS_API_VERSION)
    PyErr_Format(PyExc_ImportError, "sot-guards offers version %d of its C interface; %d is needed",
                 api->version, SOT_GUARDS_API_VERSION);
  else
    guards = api;
  return guards;
}

PyObject *cache_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"tree", nullptr};
  if (!guards && !(find_numpy_scalars() && import_guards()))
    return nullptr;
  Ref tree_type = import_from("sot_guards", "GuardTree");
  PyObject *tree;
  if (!tree_type ||
      !PyArg_ParseTupleAndKeywords(args, kwargs, "O!:Cache", const_cast<char **>(names),
                                   tree_type.get(), &tree))
    return nullptr;
  PyObject *self = type->tp_alloc(type, 0);
  if (self) {
    as_cache(self)->tree = Py_NewRef(tree);
    as_cache(self)->programs = new std::vector<PyObject *>;
  }
  return self;
}

int cache_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_cache(self)->tree);
  for (PyObject *program : *as_cache(self)->programs)
    Py_VISIT(program);
  return 0;
}

int cache_clear(PyObject *self) {
  for (PyObject *program : std::exchange(*as_cache(self)->programs, {}))
    Py_XDECREF(program);
  return 0;
}

void cache_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  cache_clear(self);
  delete as_cache(self)->programs;
  Py_DECREF(as_cache(self)->tree);
  free_instance(self);
}

PyObject *cache_add(PyObject *self, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"program", "chain", "inputs", nullptr};
  PyObject *program, *chain, *inputs;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO!O!:add", const_cast<char **>(names), &program,
                                   &PyList_Type, &chain, &PyList_Type, &inputs))
    return nullptr;
  if (program != Py_None && !PyCallable_Check(program))
    return PyErr_Format(PyExc_TypeError, "a program must be callable or None, not %R", program);
  Cache *cache = as_cache(self);
  cache->most_inputs = std::max(cache->most_inputs, PyList_GET_SIZE(inputs));
  Ref number = Ref::steal(PyObject_CallMethod(cache->tree, "add_guard_chain", "OO", chain, inputs));
  if (!number)
    return nullptr;
  size_t index = PyLong_AsSize_t(number.get());
  cache->programs->resize(std::max(cache->programs->size(), index + 1));
  (*cache->programs)[index] = program == Py_None ? nullptr : Py_NewRef(program);
  Py_RETURN_NONE;
}

PyObject *cache_run(PyObject *self, PyObject *list) {
  if (!PyList_Check(list))
    return PyErr_Format(PyExc_TypeError, "slots must be a list, not %s", Py_TYPE(list)->tp_name);
  VisibleStack visible;
  Ref slots = Ref::steal(PyList_AsTuple(list)); // a guard may run code that changes the list
  if (!slots)
    return nullptr;
  auto let_go = [&] {
    slots = Ref();
    return PyList_SetSlice(list, 0, PY_SSIZE_T_MAX, nullptr) == 0;
  };
  return look_up_and_run(as_cache(self), PySequence_Fast_ITEMS(slots.get()),
                         PyTuple_GET_SIZE(slots.get()), let_go);
}

PyMethodDef methods[] = {
    {"add", method(cache_add), METH_VARARGS | METH_KEYWORDS,
     "Add a chain of guards to the tree, and the program that it selects, in one step."},
    {"run", cache_run, METH_O, "Run the program that the slots select, or give MISS or RUN_PLAIN."},
    {}};

PyMemberDef members[] = {{"tree", T_OBJECT_EX, offsetof(Cache, tree), READONLY, nullptr},
                         {"closed", T_BOOL, offsetof(Cache, closed), 0, nullptr},
                         {}};

PyType_Slot slots[] = {{Py_tp_new, slot(cache_new)},
                       {Py_tp_dealloc, slot(cache_dealloc)},
                       {Py_tp_traverse, slot(cache_traverse)},
                       {Py_tp_clear, slot(cache_clear)},
                       {Py_tp_methods, methods},
                       {Py_tp_members, members},
                       {}};

PyType_Spec spec = {"sot_runtime._native._frames.Cache", sizeof(Cache), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};

} // namespace

bool add_cache_type(PyObject *module) { return (cache_type = add_type(module, spec)); }

bool is_cache(PyObject *object) { return Py_IS_TYPE(object, cache_type); }

PyObject *run_cached(PyObject *cache, PyObject *const *slots, Py_ssize_t n_slots) {
  return look_up_and_run(as_cache(cache), slots, n_slots, [] { return true; });
}

} // namespace sot
