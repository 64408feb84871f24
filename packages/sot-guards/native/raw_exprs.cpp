// Expressions that read an object's storage directly, passing by descriptors and overrides.
#include "expr.h"
#include "numpy_api.h"
#include "text.h"
#include "value_key.h"

#include <structmember.h>

namespace sot {
namespace {

struct Missing {};
PyObject *missing; // never released

PyObject *or_missing(PyObject *borrowed) { return Py_NewRef(borrowed ? borrowed : missing); }

PyObject *wrong_type(const char *expected, PyObject *actual) {
  return PyErr_Format(PyExc_TypeError, "expected %s, not %.100s", expected,
                      Py_TYPE(actual)->tp_name);
}

// A size tends to repeat from one lookup to the next, so its int object is used again.
class LastSize {
public:
  PyObject *box(Py_ssize_t size) {
    if (size != size_ || !object_.is_valid()) {
      object_ = nb::steal(PyLong_FromSsize_t(size));
      size_ = size;
    }
    return Py_XNewRef(object_.ptr());
  }

private:
  Py_ssize_t size_ = 0;
  nb::object object_; // an int, which can be in no cycle
};

struct RawExpr : Expr {
  explicit RawExpr(nb::handle operand) { add_operand(operand); }
};

struct TypeExprNode : RawExpr {
  using RawExpr::RawExpr;
  PyObject *compute(PyObject *value, PyObject *, const Frame &) const override {
    return Py_NewRef(Py_TYPE(value));
  }
  Spelling spelling() const override { return {"type(", "", ")"}; }
};

struct ArrayDimExprNode : RawExpr {
  ArrayDimExprNode(nb::handle array, nb::handle number)
      : RawExpr(array), axis(integer_of(number, "an axis")) {
    signature.add(axis);
  }
  PyObject *compute(PyObject *value, PyObject *, const Frame &) const override {
    PyArrayObject *array = as_array(value);
    if (!array)
      return wrong_type("an ndarray", value);
    int rank = PyArray_NDIM(array);
    if (axis < -rank || axis >= rank)
      return PyErr_Format(PyExc_IndexError, "an array of rank %d has no axis %lld", rank,
                          static_cast<long long>(axis));
    return last.box(PyArray_DIM(array, axis < 0 ? axis + rank : axis));
  }
  Spelling spelling() const override { return {"", "", ".shape[" + std::to_string(axis) + "]"}; }

  int64_t axis;
  mutable LastSize last;
};

struct LengthExprNode : RawExpr {
  using RawExpr::RawExpr;
  PyObject *compute(PyObject *value, PyObject *, const Frame &) const override {
    if (PyTuple_Check(value) || PyList_Check(value) || PyBytes_Check(value))
      return last.box(Py_SIZE(value));
    if (PyDict_Check(value))
      return last.box(PyDict_GET_SIZE(value));
    for (PyTypeObject *type :
         {&PyUnicode_Type, &PySet_Type, &PyFrozenSet_Type, &PyByteArray_Type, &PyRange_Type}) {
      if (PyObject_TypeCheck(value, type)) {
        Py_ssize_t length = type->tp_as_sequence->sq_length(value);
        return length < 0 ? nullptr : last.box(length);
      }
    }
    return wrong_type("a builtin container", value);
  }
  Spelling spelling() const override { return {"len(", "", ")"}; }

  mutable LastSize last;
};

struct DictLookupExprNode : RawExpr {
  DictLookupExprNode(nb::handle dict, nb::handle wanted) : RawExpr(dict) {
    if (PyUnicode_CheckExact(wanted.ptr())) { // an interned key is found by its address
      key = hold_name(wanted);
      return;
    }
    if (PyObject_Hash(wanted.ptr()) == -1)
      throw nb::python_error();
    sign_plain_value(signature, key = hold(wanted));
  }
  PyObject *compute(PyObject *dict, PyObject *, const Frame &) const override {
    if (!PyDict_Check(dict))
      return wrong_type("a dict", dict);
    PyObject *item = PyDict_GetItemWithError(dict, key);
    return !item && PyErr_Occurred() ? nullptr : or_missing(item);
  }
  Spelling spelling() const override { return {"", "", ".get(" + show(key) + ")"}; }

  PyObject *key;
};

struct DictKeysExprNode : RawExpr {
  using RawExpr::RawExpr;
  PyObject *compute(PyObject *dict, PyObject *, const Frame &) const override {
    if (!PyDict_Check(dict))
      return wrong_type("a dict", dict);
    // An OrderedDict keeps its order apart from its storage.
    nb::object keys =
        nb::steal(PyODict_Check(dict) ? PyODict_Type.tp_iter(dict) : PyDict_Keys(dict));
    return keys.is_valid() ? PySequence_Tuple(keys.ptr()) : nullptr;
  }
  Spelling spelling() const override { return {"keys(", "", ")"}; }
};

struct TypeLookupExprNode : RawExpr {
  TypeLookupExprNode(nb::handle type, nb::handle attribute)
      : RawExpr(type), name(hold_name(attribute)) {}
  PyObject *compute(PyObject *type, PyObject *, const Frame &) const override {
    if (!PyType_Check(type))
      return wrong_type("a type", type);
    return or_missing(_PyType_Lookup(reinterpret_cast<PyTypeObject *>(type), name));
  }
  Spelling spelling() const override { return {"mro_lookup(", "", ", " + show(name) + ")"}; }

  PyObject *name;
};

struct InstanceDictExprNode : RawExpr {
  using RawExpr::RawExpr;
  PyObject *compute(PyObject *object, PyObject *, const Frame &) const override {
    if (PyType_Check(object)) // a write to a type's real dict would corrupt CPython's caches
      return wrong_type("an instance", object);
    PyTypeObject *type = Py_TYPE(object);
    if (type->tp_dictoffset == 0 && !PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT))
      return Py_NewRef(missing);
    return PyObject_GenericGetDict(object, nullptr);
  }
  Spelling spelling() const override { return {"vars(", "", ")"}; }
};

struct CellExprNode : RawExpr {
  using RawExpr::RawExpr;
  PyObject *compute(PyObject *cell, PyObject *, const Frame &) const override {
    return PyCell_Check(cell) ? or_missing(PyCell_GET(cell)) : wrong_type("a cell", cell);
  }
  Spelling spelling() const override { return {"", "", ".cell_contents"}; }
};

struct SlotExprNode : RawExpr {
  SlotExprNode(nb::handle object, nb::handle member)
      : RawExpr(object), descriptor(reinterpret_cast<PyMemberDescrObject *>(hold_signed(member))) {
    if (!Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type))
      fail(PyExc_TypeError, "expected a member descriptor, not " + type_name_of(member));
  }
  PyObject *compute(PyObject *object, PyObject *, const Frame &) const override {
    if (!PyObject_TypeCheck(object, PyDescr_TYPE(descriptor)))
      return wrong_type(PyDescr_TYPE(descriptor)->tp_name, object);
    PyMemberDef *member = descriptor->d_member;
    char *base = reinterpret_cast<char *>(object);
    if (member->type == T_OBJECT_EX)
      return or_missing(*reinterpret_cast<PyObject **>(base + member->offset));
    return PyMember_GetOne(base, member);
  }
  Spelling spelling() const override {
    return {"", "", "." + from_python(PyDescr_NAME(descriptor))};
  }

  PyMemberDescrObject *descriptor;
};

struct TupleItemExprNode : RawExpr {
  TupleItemExprNode(nb::handle sequence, nb::handle number)
      : RawExpr(sequence), index(integer_of(number, "an index")) {
    signature.add(index);
  }
  PyObject *compute(PyObject *sequence, PyObject *, const Frame &) const override {
    if (!PyTuple_Check(sequence) && !PyList_Check(sequence))
      return wrong_type("a tuple or a list", sequence);
    Py_ssize_t size = Py_SIZE(sequence);
    if (index < -size || index >= size)
      return PyErr_Format(PyExc_IndexError, "index %lld is out of range for %zd items",
                          static_cast<long long>(index), size);
    return Py_NewRef(PySequence_Fast_ITEMS(sequence)[index < 0 ? index + size : index]);
  }
  Spelling spelling() const override { return {"", "", "[" + std::to_string(index) + "]"}; }

  int64_t index;
};

} // namespace

void bind_raw_exprs(nb::module_ &module) {
  using One = nb::init<nb::handle>;
  using Two = nb::init<nb::handle, nb::handle>;
  auto spell_missing = [](const Missing &) { return "MISSING"; };
  nb::class_<Missing>(module, "_Missing", "What a raw read gives for an absent value.",
                      nb::is_final())
      .def("__repr__", spell_missing)
      .def("__reduce__", spell_missing);
  missing = nb::cast(Missing{}).release().ptr();
  module.attr("MISSING") = nb::handle(missing);

  bind_final<TypeExprNode, Expr>(module, "TypeExprNode", "`type(expr)`.").def(One(), any("expr"));
  bind_final<ArrayDimExprNode, Expr>(module, "ArrayDimExprNode", "One size of an ndarray.")
      .def(Two(), any("expr"), any("axis"));
  bind_final<LengthExprNode, Expr>(module, "LengthExprNode", "A builtin container's own length.")
      .def(One(), any("expr"));
  bind_final<DictLookupExprNode, Expr>(module, "DictLookupExprNode",
                                       "A dict's own item, or MISSING.")
      .def(Two(), any("dict_expr"), any("key"));
  bind_final<DictKeysExprNode, Expr>(module, "DictKeysExprNode", "A dict's own keys, as a tuple.")
      .def(One(), any("expr"));
  bind_final<TypeLookupExprNode, Expr>(module, "TypeLookupExprNode",
                                       "What a type's MRO holds under a name, or MISSING.")
      .def(Two(), any("type_expr"), any("name"));
  bind_final<InstanceDictExprNode, Expr>(module, "InstanceDictExprNode",
                                         "An instance's or a module's real dict, or MISSING.")
      .def(One(), any("expr"));
  bind_final<CellExprNode, Expr>(module, "CellExprNode", "A cell's contents, or MISSING.")
      .def(One(), any("cell_expr"));
  bind_final<SlotExprNode, Expr>(module, "SlotExprNode",
                                 "A member such as one of `__slots__`, or MISSING.")
      .def(Two(), any("expr"), any("member_descriptor"));
  bind_final<TupleItemExprNode, Expr>(module, "TupleItemExprNode",
                                      "A tuple's or a list's own item.")
      .def(Two(), any("expr"), any("index"));
}

} // namespace sot
