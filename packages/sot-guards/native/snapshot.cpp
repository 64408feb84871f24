#include "snapshot.h"

#include "text.h"

#include <algorithm>
#include <cfloat>
#include <cstring>

namespace sot {
namespace {

constexpr size_t kShownItems = 8;
constexpr size_t kSignedBytes = 4096; // larger contents are not shared between guards

std::string_view bytearray_bits(PyObject *value) {
  return {PyByteArray_AS_STRING(value), size_t(PyByteArray_GET_SIZE(value))};
}

nb::object to_array(nb::handle value) {
  return as_array(value.ptr()) ? nb::borrow(value) : own(PyArray_FromScalar(value.ptr(), nullptr));
}

// Whether the elements are pointers, whose bits say nothing of their values.
bool holds_references(PyArrayObject *array) { return PyDataType_REFCHK(PyArray_DESCR(array)); }

// An x87 long double fills ten bytes of its storage, and the rest is arbitrary.
bool is_padded(PyArrayObject *array) {
  int number = PyArray_TYPE(array);
  return LDBL_MANT_DIG == 64 && (number == NPY_LONGDOUBLE || number == NPY_CLONGDOUBLE);
}

std::string array_bits(PyArrayObject *array) {
  nb::object bytes = own(PyArray_ToString(array, NPY_CORDER));
  std::string bits(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr()));
  if (is_padded(array)) {
    size_t padding = sizeof(long double) - 10, start = PyArray_ISBYTESWAPPED(array) ? 0 : 10;
    for (size_t at = start; at < bits.size(); at += sizeof(long double))
      bits.replace(at, padding, padding, '\0');
  }
  return bits;
}

nb::object start_stop_step(nb::handle value) {
  return nb::make_tuple(value.attr("start"), value.attr("stop"), value.attr("step"));
}

nb::object flat_dict_items(PyObject *dict) {
  nb::list flat;
  PyObject *key, *item;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &item);) {
    flat.append(nb::handle(key));
    flat.append(nb::handle(item));
  }
  return flat;
}

nb::object set_members(PyObject *set) {
  return own(PySequence_List(own(PySet_Type.tp_iter(set)).ptr()));
}

// An equal object that later changes to `value` do not reach.
nb::object private_copy(nb::handle value) {
  // A method is equal only to one bound to the same object, so copying that is no use.
  if (PyMethod_Check(value.ptr()) || PyCFunction_Check(value.ptr()))
    return nb::borrow(value);
  for (const char *how : {"deepcopy", "copy"}) {
    try {
      nb::object copy = nb::module_::import_("copy").attr(how)(value);
      if (truth(PyObject_RichCompareBool(copy.ptr(), value.ptr(), Py_EQ)))
        return copy;
    } catch (nb::python_error &error) {
      if (!error.matches(PyExc_Exception))
        throw;
    }
  }
  if (Py_TYPE(value.ptr())->tp_hash == PyObject_HashNotImplemented)
    fail(PyExc_ValueError, "cannot capture a value of type " + type_name_of(value) +
                               ": it is mutable, and no copy of it compares equal");
  return nb::borrow(value);
}

} // namespace

// --- Capturing ---

struct Snapshot::Capture {
  Part &owner;
  size_t n_items = 0;
};

Snapshot::Snapshot(Part &owner, nb::handle value) {
  Capture capture{owner};
  *this = Snapshot(capture, value, 1);
}

Snapshot::Kind Snapshot::kind_of(PyObject *value) {
  // A subclass with an `__eq__` of its own is compared by that.
  auto compares_as = [value](PyTypeObject &base) {
    return PyObject_TypeCheck(value, &base) &&
           Py_TYPE(value)->tp_richcompare == base.tp_richcompare;
  };
  if (value == Py_None || PyBool_Check(value) || PyType_Check(value) ||
      compares_as(PyBaseObject_Type))
    return Kind::Identity;
  if (compares_as(PyLong_Type))
    return Kind::Int;
  if (compares_as(PyUnicode_Type) || compares_as(PyBytes_Type))
    return Kind::Text;
  if (inline_number_size(value))
    return Kind::Bits;
  if (compares_as(PyTuple_Type) || compares_as(PyList_Type))
    return Kind::Sequence;
  if (compares_as(PyDict_Type))
    return Kind::Dict;
  if (compares_as(PySet_Type) || compares_as(PyFrozenSet_Type))
    return Kind::Set;
  if (compares_as(PyByteArray_Type))
    return Kind::ByteArray;
  if (PySlice_Check(value) || PyRange_Check(value))
    return Kind::StartStopStep;
  if (PyArray_Check(value) || PyArray_IsScalar(value, Generic))
    return Kind::Array;
  return PyArray_DescrCheck(value) ? Kind::Dtype : Kind::Other;
}

Snapshot::Snapshot(Capture &capture, nb::handle value, int depth)
    : type_(Py_TYPE(value.ptr())), kind_(kind_of(value.ptr())) {
  if (depth > kMaxDepth)
    fail(PyExc_ValueError, "the expected value contains itself, or is nested deeper than the "
                           "limit of " +
                               std::to_string(kMaxDepth));
  Part &owner = capture.owner;
  owner.hold_signed(reinterpret_cast<PyObject *>(type_));
  owner.signature.add(int64_t(kind_));
  switch (kind_) {
  case Kind::Identity:
  case Kind::Dtype:
    object_ = owner.hold_signed(value);
    break;
  case Kind::Int:
  case Kind::Text:
    sign_plain_value(owner.signature, object_ = owner.hold(value));
    break;
  case Kind::Bits:
    object_ = owner.hold(value);
    bits_.assign(inline_number(object_), inline_number_size(object_));
    break;
  case Kind::ByteArray:
    bits_ = bytearray_bits(value.ptr());
    break;
  case Kind::Sequence:
    capture_items(capture, value, depth);
    break;
  case Kind::Dict:
    capture_items(capture, flat_dict_items(value.ptr()), depth);
    break;
  case Kind::Set:
    capture_items(capture, set_members(value.ptr()), depth);
    std::sort(items_.begin(), items_.end(), [](auto &a, auto &b) { return a.key_ < b.key_; });
    break;
  case Kind::StartStopStep:
    capture_items(capture, start_stop_step(value), depth);
    break;
  case Kind::Array:
    capture_array(capture, value, depth);
    break;
  case Kind::Other:
    object_ = owner.hold_signed(private_copy(value));
    break;
  }
  bool shared = bits_.size() <= kSignedBytes;
  owner.signature.add_address(shared ? nullptr : &owner);
  owner.signature.add_bytes(shared ? std::string_view(bits_) : "");
}

// `items` is a tuple or a list. Copying one item may run code that changes it.
void Snapshot::capture_items(Capture &capture, nb::handle items, int depth) {
  Py_ssize_t size = Py_SIZE(items.ptr());
  if ((capture.n_items += size) > kMaxValueItems)
    fail(PyExc_ValueError,
         "the expected value has more items than the limit of " + std::to_string(kMaxValueItems));
  std::vector<nb::object> originals;
  for (Py_ssize_t i = 0; i < size; ++i)
    originals.push_back(nb::borrow(PySequence_Fast_ITEMS(items.ptr())[i]));
  capture.owner.signature.add(size);
  items_.reserve(size);
  for (const nb::object &item : originals) {
    items_.push_back(Snapshot(capture, item, depth + 1));
    if (kind_ == Kind::Set)
      items_.back().key_ = value_key(item.ptr());
  }
}

void Snapshot::capture_array(Capture &capture, nb::handle value, int depth) {
  nb::object owned = to_array(value);
  PyArrayObject *array = as_array(owned.ptr());
  object_ = capture.owner.hold_signed(reinterpret_cast<PyObject *>(PyArray_DESCR(array)));
  shape_.assign(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  capture.owner.signature.add(shape_.size());
  for (npy_intp size : shape_)
    capture.owner.signature.add(size);
  if (holds_references(array))
    items_.push_back(Snapshot(capture, own(PyArray_ToList(array)), depth + 1));
  else
    bits_ = array_bits(array);
}

std::string Snapshot::text(int depth) const {
  if (kind_ <= Kind::Dtype || kind_ == Kind::Other)
    return show(object_);
  std::string inside;
  if (kind_ == Kind::Array) {
    inside = from_python(object_) + ", [" +
             join(shape_, [](npy_intp size) { return std::to_string(size); }) + "]";
  } else if (kind_ == Kind::ByteArray) {
    inside = show(nb::bytes(bits_.data(), bits_.size()));
  } else {
    size_t shown = depth > 0 ? std::min(items_.size(), kShownItems) : 0;
    for (size_t i = 0; i < shown; ++i)
      inside += (i == 0                         ? ""
                 : kind_ == Kind::Dict && i % 2 ? ": "
                                                : ", ") +
                items_[i].text(depth - 1);
    if (shown < items_.size())
      inside += shown ? ", ..." : "...";
  }
  return type_name(type_) + "(" + inside + ")";
}

// --- Matching. The value's type is `type_`. ---

int Snapshot::matches_contents(PyObject *value) const {
  switch (kind_) {
  case Kind::Identity:
    return 0;
  case Kind::Int:
  case Kind::Text:
  case Kind::Other:
    return PyObject_RichCompareBool(value, object_, Py_EQ);
  case Kind::Bits:
    return std::memcmp(inline_number(value), bits_.data(), bits_.size()) == 0;
  case Kind::Dtype:
    return same_dtype(reinterpret_cast<PyArray_Descr *>(value),
                      reinterpret_cast<PyArray_Descr *>(object_));
  case Kind::ByteArray:
    return bytearray_bits(value) == bits_;
  case Kind::Sequence:
    return matches_sequence(value);
  case Kind::Dict:
    return matches_dict(value);
  case Kind::Set:
    return protect(-1, [&] { return matches_set(value); });
  case Kind::StartStopStep:
    return protect(-1, [&] { return matches_sequence(start_stop_step(value).ptr()); });
  case Kind::Array:
    return protect(-1, [&] { return matches_array(value); });
  }
  return 0;
}

// An item's `__eq__` may change its container, so sizes are read afresh and items are owned.
int Snapshot::matches_sequence(PyObject *value) const {
  for (size_t i = 0; size_t(Py_SIZE(value)) == items_.size(); ++i) {
    if (i == items_.size())
      return 1;
    nb::object item = nb::borrow(PySequence_Fast_ITEMS(value)[i]);
    if (int status = items_[i].matches(item.ptr()); status <= 0)
      return status;
  }
  return 0;
}

int Snapshot::matches_dict(PyObject *value) const {
  Py_ssize_t position = 0;
  for (size_t i = 0; 2 * size_t(PyDict_GET_SIZE(value)) == items_.size(); i += 2) {
    if (i == items_.size())
      return 1;
    PyObject *key, *item;
    if (!PyDict_Next(value, &position, &key, &item))
      return 0;
    nb::object pair[] = {nb::borrow(key), nb::borrow(item)};
    for (size_t half : {0, 1})
      if (int status = items_[i + half].matches(pair[half].ptr()); status <= 0)
        return status;
  }
  return 0;
}

bool Snapshot::matches_set(PyObject *value) const {
  if (size_t(PySet_GET_SIZE(value)) != items_.size())
    return false;
  std::vector<bool> taken(items_.size());
  for (nb::handle member : set_members(value)) {
    uint64_t key = value_key(member.ptr());
    auto is_before = [key](const Snapshot &item) { return item.key_ < key; };
    size_t i = std::partition_point(items_.begin(), items_.end(), is_before) - items_.begin();
    for (;; ++i) {
      if (i == items_.size() || items_[i].key_ != key)
        return false;
      if (!taken[i] && truth(items_[i].matches(member.ptr())))
        break;
    }
    taken[i] = true;
  }
  return true;
}

bool Snapshot::matches_array(PyObject *value) const {
  nb::object owned = to_array(value);
  PyArrayObject *array = as_array(owned.ptr());
  if (!same_dtype(PyArray_DESCR(array), reinterpret_cast<PyArray_Descr *>(object_)) ||
      size_t(PyArray_NDIM(array)) != shape_.size() ||
      !std::equal(shape_.begin(), shape_.end(), PyArray_DIMS(array)))
    return false;
  if (!items_.empty())
    return truth(items_[0].matches(own(PyArray_ToList(array)).ptr()));
  if (PyArray_IS_C_CONTIGUOUS(array) && !is_padded(array))
    return std::string_view(PyArray_BYTES(array), PyArray_NBYTES(array)) == bits_;
  return array_bits(array) == bits_;
}

} // namespace sot
