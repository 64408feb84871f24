// What guards, expressions, nodes and trees have in common: ownership, structure and binding.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace sot {

namespace nb = nanobind;
using namespace nb::literals;

constexpr int kMaxDepth = 500;             // of an expression, or of an expected value
constexpr size_t kMaxValueItems = 1 << 20; // in an expected value, at all depths together
constexpr size_t kMaxGroupSize = 4096;     // guards in a group, once flattened
constexpr size_t kMaxChainLength = 65536;  // nodes in a chain; also operands and outputs

// Bytes that are equal only for parts that behave alike. An address stands for an object, so
// whoever keeps a signature must keep its part alive.
class Signature {
public:
  void add(int64_t number) { bytes_.append(reinterpret_cast<char *>(&number), sizeof number); }
  void add_address(const void *address) { add(reinterpret_cast<intptr_t>(address)); }
  void add_bytes(std::string_view bytes) {
    add(bytes.size());
    bytes_.append(bytes);
  }
  const std::string &bytes() const { return bytes_; }

private:
  std::string bytes_;
};

// The base of every bound class. `hold` is the one owner of Python references, so members are
// plain borrowed pointers and the garbage collector sees everything.
class Part {
public:
  Part() = default;
  Part(const Part &) = default;
  virtual ~Part();

  PyObject *hold(nb::handle object) { return held_.emplace_back(nb::borrow(object)).ptr(); }
  // Holds an object whose identity is part of the structure.
  PyObject *hold_signed(nb::handle object) {
    signature.add_address(object.ptr());
    return hold(object);
  }
  // Holds a variable or attribute name, interned so that equal names are one object.
  PyObject *hold_name(nb::handle name);

  const char *class_name() const;
  // The class and the signature together.
  Signature structure() const;

  virtual int traverse(visitproc visit, void *arg) const;
  // As with tuples, an immutable part needs no clearing: a cycle also has a mutable link.
  virtual void clear() {}

  Signature signature;

protected:
  std::vector<nb::object> held_;
};

// --- Errors. A check gives 1, 0, or -1 with a Python exception set. ---

[[noreturn]] void fail(PyObject *exception_type, const std::string &message);

// Owns a new reference from the C API, or throws the pending exception.
inline nb::object own(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

inline bool truth(int status) {
  if (status < 0)
    throw nb::python_error();
  return status;
}

// Runs code that throws where the caller expects `on_error` and a pending exception.
template <typename Result, typename Body> Result protect(Result on_error, Body body) {
  try {
    return body();
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  }
  return on_error;
}

// Drops a pending ordinary exception. False if it must pass through, as KeyboardInterrupt must.
inline bool forgive_error() {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
    return false;
  PyErr_Clear();
  return true;
}

// --- Arguments ---

// The items of an iterable, read no further than the limit.
std::vector<nb::object> items_of(nb::handle iterable, size_t limit, const char *what);
int64_t integer_of(nb::handle value, const char *what);

template <typename T> inline PyTypeObject *python_type = nullptr;

[[noreturn]] void refuse(nb::handle value, PyTypeObject *expected, const char *what);

template <typename T> T &unwrap(nb::handle value, const char *what) {
  if (!PyObject_TypeCheck(value.ptr(), python_type<T>) || !nb::inst_ready(value))
    refuse(value, python_type<T>, what);
  return *nb::inst_ptr<T>(value);
}

// --- Binding ---

extern const PyType_Slot kCollectorSlots[];
void register_class_name(const std::type_info &type, const char *name);

template <typename T, typename... Base, typename... Extra>
nb::class_<T, Base...> bind_class(nb::module_ &module, const char *name, const char *doc,
                                  Extra... extra) {
  nb::class_<T, Base...> bound(module, name, doc, nb::type_slots(kCollectorSlots),
                               nb::is_weak_referenceable(), extra...);
  python_type<T> = reinterpret_cast<PyTypeObject *>(bound.ptr());
  register_class_name(typeid(T), name);
  return bound;
}

// Final, because native code would never call an override written in Python.
template <typename T, typename... Base>
nb::class_<T, Base...> bind_final(nb::module_ &module, const char *name, const char *doc) {
  return bind_class<T, Base...>(module, name, doc, nb::is_final());
}

// Adds a plain C method, which CPython calls faster than a nanobind function.
void bind_fast_method(nb::handle type, PyMethodDef *method);

// An argument that reaches the constructor even if None, so that its error can name the cause.
inline auto any(const char *name) { return nb::arg(name).none(); }

} // namespace sot
