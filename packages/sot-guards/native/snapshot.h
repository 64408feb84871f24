// A frozen copy of a value, which later values are compared with by type and by bits.
#pragma once

#include "numpy_api.h"
#include "part.h"

namespace sot {

inline uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t product = (a ^ b) * 0x9E3779B97F4A7C15u;
  return product ^ (product >> 32);
}

// A hash that is equal for values that match one snapshot. Runs no user code and never fails.
uint64_t value_key(PyObject *value);

// Signs a key or an operand by value if it is immutable through and through, else by identity.
void sign_plain_value(Signature &signature, PyObject *value);

class Snapshot {
public:
  // `owner` holds the objects that the snapshot needs, and takes its signature.
  Snapshot(Part &owner, nb::handle value);

  int matches(PyObject *value) const {
    if (Py_TYPE(value) != type_)
      return 0;
    return value == object_ && kind_ <= Kind::Dtype ? 1 : matches_contents(value);
  }
  bool is_by_identity() const { return kind_ == Kind::Identity; }
  std::string text(int depth = 3) const;

private:
  enum class Kind {
    // These keep an immutable `object_`, so the same object matches at once.
    Identity,
    Int,
    Text,
    Bits,
    Dtype,
    // These keep a copy.
    ByteArray,
    Sequence,
    Dict,
    Set,
    StartStopStep,
    Array,
    Other,
  };
  struct Capture;

  Snapshot(Capture &capture, nb::handle value, int depth);
  static Kind kind_of(PyObject *value);
  void capture_items(Capture &capture, nb::handle items, int depth);
  void capture_array(Capture &capture, nb::handle value, int depth);

  int matches_contents(PyObject *value) const;
  int matches_sequence(PyObject *value) const;
  int matches_dict(PyObject *value) const;
  bool matches_set(PyObject *value) const;
  bool matches_array(PyObject *value) const;

  PyTypeObject *type_;
  Kind kind_;
  PyObject *object_ = nullptr; // of an array, its dtype
  uint64_t key_ = 0;           // of a set's member, its `value_key`
  std::string bits_;
  std::vector<npy_intp> shape_;
  std::vector<Snapshot> items_;
};

} // namespace sot
