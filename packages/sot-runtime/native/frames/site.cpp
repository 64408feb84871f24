#include "site.h"

#include <structmember.h>

#include "hidden.h"
#include "stack_map.h"

namespace sot {
namespace {

struct Site {
  PyObject ob_base;
  PyObject *code;
  PyObject *globals;
  int offset;
  PyObject *spare; // a frame for the next call; null while a call is using it
};

Site *as_site(PyObject *self) { return reinterpret_cast<Site *>(self); }

template <typename Body> PyObject *under_site(PyObject *self, Body body) {
  Site *site = as_site(self);
  VisibleStack visible;
  Ref marker = Ref::steal(std::exchange(site->spare, nullptr));
  if (!marker)
    marker = interpreter::new_marker(as_code(site->code), site->globals, site->offset);
  if (!marker)
    return nullptr;
  interpreter::link_marker(marker.get());
  PyObject *result = body();
  if (interpreter::unlink_marker(marker.get()) && !site->spare)
    site->spare = marker.release();
  return result;
}

PyObject *site_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"code", "globals", "offset", nullptr};
  PyObject *code, *globals;
  Py_ssize_t offset;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!n:Site", const_cast<char **>(names),
                                   &PyCode_Type, &code, &PyDict_Type, &globals, &offset))
    return nullptr;
  const StackShape *position = stack_shape_at(as_code(code), offset);
  PyObject *self = position ? type->tp_alloc(type, 0) : nullptr;
  if (self) {
    as_site(self)->code = Py_NewRef(code);
    as_site(self)->globals = Py_NewRef(globals);
    as_site(self)->offset = position->offset;
  }
  return self;
}

int site_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_site(self)->globals);
  Py_VISIT(as_site(self)->spare);
  return 0;
}

int site_clear(PyObject *self) {
  Py_CLEAR(as_site(self)->spare);
  return 0;
}

void site_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  site_clear(self);
  Py_DECREF(as_site(self)->code);
  Py_DECREF(as_site(self)->globals);
  free_instance(self);
}

PyObject *site_call(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *kwnames) {
  if (count == 0)
    return PyErr_Format(PyExc_TypeError, "Site.call() needs something to call");
  return sot_call_at(self, args[0], args + 1, count - 1, kwnames);
}

PyMethodDef methods[] = {{"call", method(site_call), METH_FASTCALL | METH_KEYWORDS,
                          "Call the first argument with the others, as if from this position."},
                         {}};

PyMemberDef members[] = {{"code", T_OBJECT_EX, offsetof(Site, code), READONLY, nullptr},
                         {"globals", T_OBJECT_EX, offsetof(Site, globals), READONLY, nullptr},
                         {"offset", T_INT, offsetof(Site, offset), READONLY, nullptr},
                         {}};

PyType_Slot slots[] = {{Py_tp_new, slot(site_new)},
                       {Py_tp_dealloc, slot(site_dealloc)},
                       {Py_tp_traverse, slot(site_traverse)},
                       {Py_tp_clear, slot(site_clear)},
                       {Py_tp_methods, methods},
                       {Py_tp_members, members},
                       {}};

PyType_Spec spec = {"sot_runtime._native._frames.Site", sizeof(Site), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};

} // namespace

bool add_site_type(PyObject *module) { return add_type(module, spec); }

} // namespace sot

PyObject *sot_call_at(PyObject *site, PyObject *callee, PyObject *const *args, size_t n_positional,
                      PyObject *kwnames) {
  return sot::under_site(site,
                         [=] { return PyObject_Vectorcall(callee, args, n_positional, kwnames); });
}

PyObject *sot_call_method_at(PyObject *site, PyObject *name, PyObject *const *args,
                             size_t n_positional, PyObject *kwnames) {
  return sot::under_site(
      site, [=] { return PyObject_VectorcallMethod(name, args, n_positional, kwnames); });
}

const uint8_t *sot_attention() { return sot::interpreter::attention_flag(); }

int64_t sot_poll(PyObject *site) {
  if (*static_cast<const volatile uint8_t *>(sot_attention()) == 0)
    return 0;
  auto attend = [] { return sot::interpreter::attend() ? Py_NewRef(Py_None) : nullptr; };
  return sot::Ref::steal(sot::under_site(site, attend)) ? 1 : -1;
}
