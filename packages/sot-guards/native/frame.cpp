#include "frame.h"

#include "text.h"

namespace sot {
namespace {

// A new reference. Null with no exception if the name, or the mapping, is absent.
PyObject *read_variable(PyObject *mapping, PyObject *name) {
  if (!mapping)
    return nullptr;
  if (PyDict_CheckExact(mapping))
    return Py_XNewRef(PyDict_GetItemWithError(mapping, name));
  PyObject *value = PyObject_GetItem(mapping, name);
  if (!value && PyErr_ExceptionMatches(PyExc_KeyError))
    PyErr_Clear();
  return value;
}

PyObject *hold_mapping(FrameProxy &proxy, nb::handle mapping, const char *what) {
  if (mapping.is_none())
    return nullptr;
  if (!PyMapping_Check(mapping.ptr()) || !nb::hasattr(mapping, "keys"))
    fail(PyExc_TypeError, std::string(what) + " must be a mapping, not " + type_name_of(mapping));
  return proxy.hold(mapping);
}

FrameProxy from_mappings(nb::handle locals, nb::handle globals, nb::handle builtins) {
  FrameProxy proxy;
  proxy.frame.locals = hold_mapping(proxy, locals, "locals");
  proxy.frame.globals = hold_mapping(proxy, globals, "globals");
  proxy.frame.builtins = builtins.is_none()
                             ? proxy.hold(nb::module_::import_("builtins").attr("__dict__"))
                             : hold_mapping(proxy, builtins, "builtins");
  return proxy;
}

FrameProxy from_frame_or_mappings(nb::handle locals, nb::handle globals, nb::handle builtins) {
  if (!PyFrame_Check(locals.ptr())) {
    if (locals.is_none())
      fail(PyExc_TypeError, "FrameProxy needs a frame or a mapping of locals, not None");
    return from_mappings(locals, globals, builtins);
  }
  if (!globals.is_none() || !builtins.is_none())
    fail(PyExc_TypeError, "a live frame brings its own globals and builtins");
  FrameProxy proxy = from_mappings(nb::none(), locals.attr("f_globals"), locals.attr("f_builtins"));
  proxy.frame.live = proxy.hold(locals);
  return proxy;
}

FrameProxy from_slots(nb::handle values, nb::handle globals) {
  FrameProxy proxy = from_mappings(nb::none(), globals, nb::none());
  PyObject *slots = proxy.hold(own(PySequence_Tuple(values.ptr())));
  proxy.frame.slots = &PyTuple_GET_ITEM(slots, 0);
  proxy.frame.n_slots = PyTuple_GET_SIZE(slots);
  return proxy;
}

} // namespace

PyObject *Frame::local(PyObject *name) const {
  nb::object mapping =
      live ? nb::steal(PyObject_GetAttrString(live, "f_locals")) : nb::borrow(locals);
  PyObject *value = read_variable(mapping.ptr(), name);
  if (!value && !PyErr_Occurred())
    PyErr_Format(PyExc_NameError, "local variable %R is not bound", name);
  return value;
}

PyObject *Frame::global(PyObject *name) const {
  for (PyObject *mapping : {globals, builtins})
    if (PyObject *value = read_variable(mapping, name); value || PyErr_Occurred())
      return value;
  return PyErr_Format(PyExc_NameError, "name %R is not defined", name);
}

void bind_frame(nb::module_ &module) {
  bind_final<FrameProxy>(module, "FrameProxy",
                         "The variables of a live frame, or of mappings. Neither is copied.")
      .def(
          "__init__",
          [](FrameProxy *self, nb::handle locals, nb::handle globals, nb::handle builtins) {
            new (self) FrameProxy(from_frame_or_mappings(locals, globals, builtins));
          },
          any("locals"), any("globals") = nb::none(), any("builtins") = nb::none())
      .def_static("from_slots", from_slots, any("values"), any("globals") = nb::none(),
                  "A frame whose locals are found by index.");
}

} // namespace sot
