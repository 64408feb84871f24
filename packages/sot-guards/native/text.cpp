#include "text.h"

#include "layout.h"

namespace sot {
namespace {

constexpr int kShownLength = 80;

std::string show_or_throw(nb::handle value) {
  if (PyType_Check(value.ptr()))
    return type_name(reinterpret_cast<PyTypeObject *>(value.ptr()));
  if (PyArray_CheckExact(value.ptr()))
    return "ndarray(" + from_python(value.attr("dtype")) + ", " + from_python(value.attr("shape")) +
           ", " + kLayoutNames[array_layout(value.ptr())] + ")";
  nb::object abbreviator = nb::module_::import_("reprlib").attr("Repr")();
  abbreviator.attr("maxstring") = kShownLength;
  abbreviator.attr("maxother") = kShownLength;
  abbreviator.attr("maxlevel") = 3;
  return from_python(abbreviator.attr("repr")(value));
}

} // namespace

nb::str to_python(const std::string &text) {
  return nb::borrow<nb::str>(own(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace")));
}

std::string from_python(nb::handle text) {
  nb::object bytes = own(
      PyUnicode_AsEncodedString(own(PyObject_Str(text.ptr())).ptr(), "utf-8", "backslashreplace"));
  return std::string(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr()));
}

std::string type_name(PyTypeObject *type) { return from_python(own(PyType_GetName(type))); }

std::string type_name_of(nb::handle value) {
  return value.is_none() ? "None" : type_name(Py_TYPE(value.ptr()));
}

std::string show(nb::handle value) {
  try {
    return show_or_throw(value);
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    return "<" + type_name_of(value) + ">";
  }
}

std::string take_error_text() {
  nb::python_error error;
  if (!error.matches(PyExc_Exception))
    throw error;
  std::string name = type_name_of(error.value());
  try {
    return name + ": " + from_python(error.value());
  } catch (nb::python_error &unprintable) {
    if (!unprintable.matches(PyExc_Exception))
      throw;
    return name;
  }
}

} // namespace sot
