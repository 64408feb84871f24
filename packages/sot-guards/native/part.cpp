#include "part.h"

#include "text.h"

#include <typeindex>
#include <unordered_map>

namespace sot {
namespace {

std::unordered_map<std::type_index, const char *> class_names;

int traverse_part(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Part>(self)->traverse(visit, arg) : 0;
}

int clear_part(PyObject *self) {
  if (nb::inst_ready(self))
    nb::inst_ptr<Part>(self)->clear();
  return 0;
}

} // namespace

const PyType_Slot kCollectorSlots[] = {{Py_tp_traverse, reinterpret_cast<void *>(traverse_part)},
                                       {Py_tp_clear, reinterpret_cast<void *>(clear_part)},
                                       {0, nullptr}};

// Only the outermost destructor releases, so a long line of parts cannot overflow the stack.
Part::~Part() {
  static thread_local std::vector<nb::object> *releasing = nullptr;
  if (releasing) {
    for (nb::object &object : held_)
      releasing->push_back(std::move(object));
    return;
  }
  releasing = &held_;
  while (!held_.empty()) {
    nb::object last = std::move(held_.back());
    held_.pop_back();
  }
  releasing = nullptr;
}

PyObject *Part::hold_name(nb::handle name) {
  if (!PyUnicode_Check(name.ptr()))
    fail(PyExc_TypeError, "a name must be a str, not " + type_name_of(name));
  PyObject *exact = own(PyUnicode_FromObject(name.ptr())).release().ptr();
  PyUnicode_InternInPlace(&exact);
  return hold_signed(nb::steal(exact));
}

const char *Part::class_name() const { return class_names.at(typeid(*this)); }

Signature Part::structure() const {
  Signature whole;
  whole.add_address(class_name());
  whole.add_bytes(signature.bytes());
  return whole;
}

int Part::traverse(visitproc visit, void *arg) const {
  for (const nb::object &object : held_)
    Py_VISIT(object.ptr());
  return 0;
}

void fail(PyObject *exception_type, const std::string &message) {
  PyErr_SetObject(exception_type, to_python(message).ptr());
  throw nb::python_error();
}

std::vector<nb::object> items_of(nb::handle iterable, size_t limit, const char *what) {
  if (!Py_TYPE(iterable.ptr())->tp_iter && !PySequence_Check(iterable.ptr()))
    fail(PyExc_TypeError, std::string(what) + " must be iterable, not " + type_name_of(iterable));
  std::vector<nb::object> items;
  for (nb::handle item : iterable) {
    if (items.size() == limit)
      fail(PyExc_ValueError,
           std::string(what) + " is longer than the limit of " + std::to_string(limit));
    items.push_back(nb::borrow(item));
  }
  return items;
}

int64_t integer_of(nb::handle value, const char *what) {
  if (!PyIndex_Check(value.ptr()))
    fail(PyExc_TypeError, std::string(what) + " must be an integer, not " + type_name_of(value));
  int overflow;
  int64_t number = PyLong_AsLongLongAndOverflow(own(PyNumber_Index(value.ptr())).ptr(), &overflow);
  if (overflow)
    fail(PyExc_OverflowError, std::string(what) + " does not fit in 64 bits");
  return number;
}

void refuse(nb::handle value, PyTypeObject *expected, const char *what) {
  if (PyObject_TypeCheck(value.ptr(), expected))
    fail(PyExc_TypeError, std::string(what) + " is an uninitialised " + type_name_of(value));
  fail(PyExc_TypeError, std::string(what) + " must be an instance of " + type_name(expected) +
                            ", not " + type_name_of(value));
}

void register_class_name(const std::type_info &type, const char *name) { class_names[type] = name; }

void bind_fast_method(nb::handle type, PyMethodDef *method) {
  type.attr(method->ml_name) =
      own(PyDescr_NewMethod(reinterpret_cast<PyTypeObject *>(type.ptr()), method));
}

} // namespace sot
