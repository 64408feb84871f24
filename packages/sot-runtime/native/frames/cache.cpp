#include "cache.h"

#include <structmember.h>

#include <algorithm>
#include <vector>

#include "containers.h"
#include "hidden.h"
#include "sot_guards_api.h"

namespace sot {
namespace {

struct Version {
  PyObject *program; // null to run the plain function
  Py_ssize_t n_inputs;
};

struct Cache {
  PyObject ob_base;
  PyObject *tree;
  Py_ssize_t most_inputs;
  char closed;
  std::vector<Version> *versions;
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

  // A chain whose program another thread has yet to add counts as one to run plain.
  bool known = static_cast<size_t>(chain) < cache->versions->size();
  Version version = known ? (*cache->versions)[chain] : Version{};
  PyObject *result = nullptr;
  if (!version.program)
    result = Py_NewRef(run_plain);
  else if (version.n_inputs != n_inputs)
    PyErr_Format(PyExc_ValueError, "guard chain %d gives %zd values, but its program takes %zd",
                 chain, n_inputs, version.n_inputs);
  else if (on_hit())
    result = PyObject_Vectorcall(version.program, inputs, n_inputs, nullptr);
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
    as_cache(self)->versions = new std::vector<Version>;
  }
  return self;
}

int cache_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_cache(self)->tree);
  for (const Version &version : *as_cache(self)->versions)
    Py_VISIT(version.program);
  return 0;
}

int cache_clear(PyObject *self) {
  for (const Version &version : std::exchange(*as_cache(self)->versions, {}))
    Py_XDECREF(version.program);
  return 0;
}

void cache_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  cache_clear(self);
  delete as_cache(self)->versions;
  Py_DECREF(as_cache(self)->tree);
  free_instance(self);
}

PyObject *cache_add(PyObject *self, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"program", "n_inputs", nullptr};
  PyObject *program;
  int n_inputs;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "Oi:add", const_cast<char **>(names), &program,
                                   &n_inputs))
    return nullptr;
  if (program != Py_None && !PyCallable_Check(program))
    return PyErr_Format(PyExc_TypeError, "a program must be callable or None, not %R", program);
  if (n_inputs < 0)
    return PyErr_Format(PyExc_ValueError, "n_inputs must not be negative, but is %d", n_inputs);
  Cache *cache = as_cache(self);
  cache->versions->push_back({program == Py_None ? nullptr : Py_NewRef(program), n_inputs});
  cache->most_inputs = std::max<Py_ssize_t>(cache->most_inputs, n_inputs);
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
     "Give the next chain its program. Call this before adding the chain to the tree."},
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
