// A frozen copy of a value, which later values are compared with by type and by bits.
#pragma once

#include "numpy_api.h"
#include "value_key.h"

namespace sot {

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
