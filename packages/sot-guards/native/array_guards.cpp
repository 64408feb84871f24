// Guards on ndarrays, read through NumPy's structs, and on any tensor, read through attributes.
#include "guard.h"
#include "layout.h"
#include "snapshot.h"
#include "text.h"

#include <algorithm>

namespace sot {
namespace {

std::string spell_number(int64_t number) { return std::to_string(number); }

// Sizes to match, some of them dynamic.
class ShapePattern {
public:
  ShapePattern(Part &owner, nb::handle shape, nb::handle minimum)
      : minimum_(integer_of(minimum, "min_non_specialized_number")) {
    for (const nb::object &item : items_of(shape, NPY_MAXDIMS, "a shape")) {
      int64_t size = item.is_none() ? kDynamic : integer_of(item, "a size");
      owner.signature.add(sizes_.emplace_back(std::max(size, kDynamic)));
    }
    owner.signature.add(is_static() ? 0 : minimum_);
  }

  size_t rank() const { return sizes_.size(); }
  bool is_static() const { return std::count(sizes_.begin(), sizes_.end(), kDynamic) == 0; }
  const std::vector<int64_t> &sizes() const { return sizes_; }

  bool accepts(size_t axis, int64_t size) const {
    return NB_LIKELY(size == sizes_[axis]) || (sizes_[axis] == kDynamic && size >= minimum_);
  }
  bool accepts(PyArrayObject *array) const {
    if (size_t(PyArray_NDIM(array)) != rank())
      return false;
    for (size_t axis = 0; axis < rank(); ++axis)
      if (!accepts(axis, PyArray_DIM(array, axis)))
        return false;
    return true;
  }
  // A size that is no integer, such as a symbolic one, can only equal a static size.
  bool accepts(size_t axis, nb::handle size) const {
    if (PyIndex_Check(size.ptr())) {
      int64_t number = integer_of(size, "a size");
      return number >= 0 && accepts(axis, number);
    }
    return sizes_[axis] != kDynamic && size.equal(nb::int_(sizes_[axis]));
  }

  std::string text() const {
    auto spell = [this](int64_t size) {
      return size == kDynamic ? ">=" + spell_number(minimum_) : spell_number(size);
    };
    return "[" + join(sizes_, spell) + "]";
  }

private:
  static constexpr int64_t kDynamic = -1;
  std::vector<int64_t> sizes_;
  int64_t minimum_;
};

template <typename Size> uint64_t sizes_key(const Size *sizes, size_t rank) {
  uint64_t key = mix(1, rank);
  for (size_t axis = 0; axis < rank; ++axis)
    key = mix(key, sizes[axis]);
  return key;
}

uint64_t shape_key(PyObject *value) {
  PyArrayObject *array = as_array(value);
  return array ? sizes_key(PyArray_DIMS(array), PyArray_NDIM(array)) : 0;
}

uint64_t dtype_key(PyObject *value) {
  PyArrayObject *array = as_array(value);
  return array ? PyArray_TYPE(array) : NPY_NOTYPE;
}

PyArray_Descr *hold_dtype(Part &owner, nb::handle like) {
  if (like.is_none()) // NumPy would take it for float64
    fail(PyExc_TypeError, "a dtype cannot be None");
  PyArray_Descr *dtype;
  if (!PyArray_DescrConverter(like.ptr(), &dtype))
    throw nb::python_error();
  owner.hold_signed(nb::steal(reinterpret_cast<PyObject *>(dtype)));
  return dtype;
}

// --- ndarrays ---

// The test for a subclass is a call. Kept apart, it costs an exact ndarray no saved registers.
template <typename Derived> struct ArrayGuard : Guard {
  int test(PyObject *value) const final {
    return NB_LIKELY(PyArray_CheckExact(value)) ? test_array(value) : test_other(value);
  }
  NB_NOINLINE int test_other(PyObject *value) const { return as_array(value) && test_array(value); }
  int test_array(PyObject *array) const {
    return static_cast<const Derived *>(this)->holds(reinterpret_cast<PyArrayObject *>(array));
  }
};

struct NumPyDtypeMatchGuard : ArrayGuard<NumPyDtypeMatchGuard> {
  explicit NumPyDtypeMatchGuard(nb::handle like) : dtype(hold_dtype(*this, like)) {
    dispatch = {dtype_key, uint64_t(dtype->type_num)};
  }
  bool holds(PyArrayObject *array) const { return same_dtype(PyArray_DESCR(array), dtype); }
  std::string arguments() const override {
    return from_python(reinterpret_cast<PyObject *>(dtype));
  }

  PyArray_Descr *dtype;
};

struct NumPyArrayShapeMatchGuard : ArrayGuard<NumPyArrayShapeMatchGuard> {
  NumPyArrayShapeMatchGuard(nb::handle shape, nb::handle minimum) : pattern(*this, shape, minimum) {
    if (pattern.is_static())
      dispatch = {shape_key, sizes_key(pattern.sizes().data(), pattern.rank())};
  }
  bool holds(PyArrayObject *array) const { return pattern.accepts(array); }
  std::string arguments() const override { return pattern.text(); }

  ShapePattern pattern;
};

struct NumPyArrayLayoutMatchGuard : ArrayGuard<NumPyArrayLayoutMatchGuard> {
  explicit NumPyArrayLayoutMatchGuard(nb::handle name) {
    if (!PyUnicode_Check(name.ptr()))
      fail(PyExc_TypeError, "a layout must be a str, not " + type_name_of(name));
    layout = std::find(kLayoutNames, std::end(kLayoutNames), from_python(name)) - kLayoutNames;
    if (layout > SOT_LAYOUT_UNUSABLE)
      fail(PyExc_ValueError, "unknown layout " + show(name) + "; expected one of " +
                                 join(kLayoutNames, [](std::string known) { return known; }));
    signature.add(layout);
  }
  bool holds(PyArrayObject *array) const { return layout_of(array) == layout; }
  std::string arguments() const override { return kLayoutNames[layout]; }

  int layout;
};

struct NumPyArrayStridesMatchGuard : ArrayGuard<NumPyArrayStridesMatchGuard> {
  explicit NumPyArrayStridesMatchGuard(nb::handle expected) {
    for (const nb::object &item : items_of(expected, NPY_MAXDIMS, "the list of strides"))
      signature.add(strides.emplace_back(integer_of(item, "a stride")));
  }
  bool holds(PyArrayObject *array) const {
    return size_t(PyArray_NDIM(array)) == strides.size() &&
           std::equal(strides.begin(), strides.end(), PyArray_STRIDES(array));
  }
  std::string arguments() const override { return "[" + join(strides, spell_number) + "]"; }

  std::vector<int64_t> strides;
};

struct NumPyArrayWriteableMatchGuard : ArrayGuard<NumPyArrayWriteableMatchGuard> {
  explicit NumPyArrayWriteableMatchGuard(bool expected) : writeable(expected) {
    signature.add(writeable);
  }
  bool holds(PyArrayObject *array) const { return bool(PyArray_ISWRITEABLE(array)) == writeable; }
  std::string arguments() const override { return spell_bool(writeable); }

  bool writeable;
};

struct NumPyArrayValueMatchGuard : Guard {
  explicit NumPyArrayValueMatchGuard(nb::handle array) : expected(*this, checked(array)) {}
  static nb::handle checked(nb::handle array) {
    if (!as_array(array.ptr()))
      fail(PyExc_TypeError, "expected an ndarray, not " + type_name_of(array));
    return array;
  }
  int test(PyObject *value) const override { return expected.matches(value); }
  std::string arguments() const override { return expected.text(); }

  Snapshot expected;
};

// --- Any tensor ---

// The attribute, or an invalid object if there is none. Other errors are thrown.
nb::object optional_attribute(nb::handle value, const char *name) {
  PyObject *found = PyObject_GetAttrString(value.ptr(), name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
    return own(found);
  PyErr_Clear();
  return {};
}

struct DtypeMatchGuard : Guard {
  explicit DtypeMatchGuard(nb::handle dtype)
      : given(hold(dtype)), attribute(hold_name(nb::str("dtype"))) {
    sign_plain_value(signature, given);
    try {
      numpy_dtype = hold_dtype(*this, dtype);
    } catch (nb::python_error &error) { // it may be another library's dtype
      if (dtype.is_none() || !error.matches(PyExc_TypeError))
        throw;
    }
  }
  int test(PyObject *value) const override {
    if (PyArray_CheckExact(value))
      return is_expected(PyArray_DESCR(as_array(value)));
    nb::object dtype = nb::steal(PyObject_GetAttr(value, attribute));
    if (!dtype.is_valid())
      return -1;
    if (PyArray_DescrCheck(dtype.ptr()))
      return is_expected(reinterpret_cast<PyArray_Descr *>(dtype.ptr()));
    return dtype.is_none() ? 0 : PyObject_RichCompareBool(dtype.ptr(), given, Py_EQ);
  }
  bool is_expected(PyArray_Descr *dtype) const {
    return numpy_dtype && same_dtype(dtype, numpy_dtype);
  }
  std::string arguments() const override { return show(given); }

  PyObject *given, *attribute;
  PyArray_Descr *numpy_dtype = nullptr;
};

struct ShapeMatchGuard : Guard {
  ShapeMatchGuard(nb::handle shape, nb::handle minimum)
      : pattern(*this, shape, minimum), attribute(hold_name(nb::str("shape"))) {}
  int test(PyObject *value) const override {
    if (PyArray_CheckExact(value))
      return pattern.accepts(as_array(value));
    return protect(-1, [&] {
      auto sizes = items_of(own(PyObject_GetAttr(value, attribute)), NPY_MAXDIMS, "a shape");
      bool holds = sizes.size() == pattern.rank();
      for (size_t axis = 0; holds && axis < sizes.size(); ++axis)
        holds = pattern.accepts(axis, sizes[axis]);
      return holds;
    });
  }
  std::string arguments() const override { return pattern.text(); }

  ShapePattern pattern;
  PyObject *attribute;
};

struct IsNotDenseTensorHoldAllocationMatchGuard : Guard {
  int test(PyObject *value) const override {
    if (PyArray_Check(value) || PyArray_IsScalar(value, Generic) || PyType_Check(value))
      return 0;
    return protect(-1, [&] { return is_nonempty_tensor(value) && !has_storage(value); });
  }

  static bool is_nonempty_tensor(nb::handle value) {
    nb::object shape = optional_attribute(value, "shape");
    if (!shape.is_valid() || !optional_attribute(value, "dtype").is_valid())
      return false;
    auto sizes = items_of(shape, NPY_MAXDIMS, "a shape");
    return std::none_of(sizes.begin(), sizes.end(),
                        [](nb::handle size) { return size.equal(nb::int_(0)); });
  }

  static bool has_storage(nb::handle tensor) {
    for (const char *name : {"is_deleted", "is_meta"}) {
      nb::object flag = optional_attribute(tensor, name);
      if (flag.is_valid() && PyCallable_Check(flag.ptr()))
        flag = flag();
      if (flag.is_valid() && truth(PyObject_IsTrue(flag.ptr())))
        return false;
    }
    for (const char *name : {"__cuda_array_interface__", "__array_interface__"}) {
      if (nb::object description = optional_attribute(tensor, name); description.is_valid()) {
        nb::object data = description.attr("get")("data"); // (address, read-only), or a buffer
        return !PyTuple_Check(data.ptr()) || truth(PyObject_IsTrue(nb::object(data[0]).ptr()));
      }
    }
    return PyObject_CheckBuffer(tensor.ptr()) ||
           optional_attribute(tensor, "__dlpack__").is_valid() ||
           optional_attribute(tensor, "__array__").is_valid();
  }
};

} // namespace

void bind_array_guards(nb::module_ &module) {
  using One = nb::init<nb::handle>;
  using Two = nb::init<nb::handle, nb::handle>;
  module.def(
      "array_layout",
      [](nb::handle array) {
        if (!as_array(array.ptr()))
          fail(PyExc_TypeError, "expected an ndarray, not " + type_name_of(array));
        return kLayoutNames[array_layout(array.ptr())];
      },
      any("array"), "The first that fits of 'unusable', 'C', 'F', 'ordered' and 'any'.");

  bind_final<NumPyDtypeMatchGuard, Guard>(module, "NumPyDtypeMatchGuard",
                                          "An ndarray of this dtype and scalar type.")
      .def(One(), any("dtype"));
  bind_final<NumPyArrayShapeMatchGuard, Guard>(
      module, "NumPyArrayShapeMatchGuard",
      "An ndarray of this shape. A negative or None size is any from the minimum up.")
      .def(Two(), any("shape"), any("min_non_specialized_number") = 2);
  bind_final<NumPyArrayLayoutMatchGuard, Guard>(module, "NumPyArrayLayoutMatchGuard",
                                                "An ndarray whose `array_layout` is this.")
      .def(One(), any("layout"));
  bind_final<NumPyArrayStridesMatchGuard, Guard>(module, "NumPyArrayStridesMatchGuard",
                                                 "An ndarray with these strides, in bytes.")
      .def(One(), any("strides"));
  bind_final<NumPyArrayWriteableMatchGuard, Guard>(module, "NumPyArrayWriteableMatchGuard",
                                                   "An ndarray whose `writeable` flag is this.")
      .def(nb::init<bool>(), "writeable"_a = true);
  bind_final<NumPyArrayValueMatchGuard, Guard>(module, "NumPyArrayValueMatchGuard",
                                               "The type, dtype, shape and bits that `array` had.")
      .def(One(), any("array"));
  bind_final<DtypeMatchGuard, Guard>(module, "DtypeMatchGuard", "Any tensor with this `.dtype`.")
      .def(One(), any("dtype"));
  bind_final<ShapeMatchGuard, Guard>(
      module, "ShapeMatchGuard",
      "Any tensor with this `.shape`. A negative or None size is any from the minimum up.")
      .def(Two(), any("shape"), any("min_non_specialized_number") = 2);
  bind_final<IsNotDenseTensorHoldAllocationMatchGuard, Guard>(
      module, "IsNotDenseTensorHoldAllocationMatchGuard",
      "A tensor that has a shape and a dtype, is not empty, and has no storage.")
      .def(nb::init<>());
}

} // namespace sot
