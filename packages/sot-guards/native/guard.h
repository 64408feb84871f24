// A value guard: one question about one object.
#pragma once

#include "part.h"

namespace sot {

// Lets a tree find the few guards that can hold among many, by one hash lookup.
// The promise: if the guard holds for a value, then `key_of(value) == key`.
struct Dispatch {
  uint64_t (*key_of)(PyObject *value) = nullptr; // runs no user code and never fails
  uint64_t key = 0;
};

class Guard : public Part {
public:
  virtual int test(PyObject *value) const = 0;
  virtual std::string arguments() const { return ""; }
  std::string text() const { return class_name() + ("(" + arguments() + ")"); }

  Dispatch dispatch;
};

void bind_object_guards(nb::module_ &module);
void bind_array_guards(nb::module_ &module);
void bind_error_state(nb::module_ &module);

} // namespace sot
