// Small helpers over the C API.
//
// Only module.cpp uses nanobind. The other files run user code, so they are built without C++
// exceptions: CPython ends a daemon thread at shutdown by unwinding its stack, and no destructor
// may then touch an object without the GIL.
#pragma once

#include <Python.h>

#include <memory>
#include <utility>

namespace sot {

// An owned reference, or null.
class Ref {
public:
  Ref() = default;
  static Ref steal(PyObject *object) { return Ref(object); }
  static Ref borrow(PyObject *object) { return Ref(Py_XNewRef(object)); }
  Ref(Ref &&other) noexcept : object_(other.release()) {}
  Ref &operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  PyObject *get() const { return object_; }
  PyObject *release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

private:
  explicit Ref(PyObject *object) : object_(object) {}
  PyObject *object_ = nullptr;
};

// Uninitialised room for object pointers, on the C stack if `Inline` are enough.
template <Py_ssize_t Inline> class Scratch {
public:
  explicit Scratch(Py_ssize_t size) : heap_(size > Inline ? new PyObject *[size] : nullptr) {}
  PyObject **data() { return heap_ ? heap_.get() : inline_; }

private:
  std::unique_ptr<PyObject *[]> heap_;
  PyObject *inline_[Inline];
};

inline void release_all(PyObject *const *objects, Py_ssize_t count) {
  for (Py_ssize_t i = 0; i < count; ++i)
    Py_DECREF(objects[i]);
}

inline PyCodeObject *as_code(PyObject *code) { return reinterpret_cast<PyCodeObject *>(code); }

template <typename Function> void *slot(Function *function) {
  return reinterpret_cast<void *>(function);
}

template <typename Function> PyCFunction method(Function *function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// Frees an instance of one of our heap types, after its fields.
inline void free_instance(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

// Creates a type and adds it to the module. The result lives for ever; null on failure.
inline PyTypeObject *add_type(PyObject *module, PyType_Spec &spec) {
  auto *type = reinterpret_cast<PyTypeObject *>(PyType_FromSpec(&spec));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

inline Ref import_from(const char *module_name, const char *name) {
  Ref module = Ref::steal(PyImport_ImportModule(module_name));
  return module ? Ref::steal(PyObject_GetAttrString(module.get(), name)) : Ref();
}

// The module's sentinels.
inline PyObject *empty_slot, *run_plain, *cache_miss;

} // namespace sot
