// Guards on any Python object.
#include "guard.h"
#include "snapshot.h"
#include "text.h"

namespace sot {
namespace {

uint64_t identity_key(PyObject *value) { return reinterpret_cast<uintptr_t>(value); }
uint64_t type_key(PyObject *value) { return reinterpret_cast<uintptr_t>(Py_TYPE(value)); }

struct LambdaGuard : Guard {
  explicit LambdaGuard(nb::handle callable) : function(hold_signed(callable)) {
    if (!PyCallable_Check(function))
      fail(PyExc_TypeError, "LambdaGuard needs a callable, not " + type_name_of(callable));
  }
  int test(PyObject *value) const override {
    nb::object result = nb::steal(PyObject_CallOneArg(function, value));
    return result.is_valid() ? PyObject_IsTrue(result.ptr()) : -1;
  }
  std::string arguments() const override { return show(function); }

  PyObject *function;
};

struct GuardGroup : Guard {
  explicit GuardGroup(nb::handle guards) {
    for (const nb::object &item : items_of(guards, kMaxGroupSize, "a group")) {
      if (auto *group = dynamic_cast<GuardGroup *>(&unwrap<Guard>(item, "a group's member")))
        for (const nb::object &member : group->held_)
          add(member);
      else
        add(item);
    }
  }
  void add(nb::handle member) {
    if (members.size() == kMaxGroupSize)
      fail(PyExc_ValueError,
           "a group is longer than the limit of " + std::to_string(kMaxGroupSize));
    const Guard *guard = members.emplace_back(nb::inst_ptr<Guard>(hold(member)));
    signature.add_bytes(guard->structure().bytes());
    if (guard->dispatch.key_of) // later members tend to be the more particular
      dispatch = guard->dispatch;
  }
  int test(PyObject *value) const override {
    for (const Guard *member : members)
      if (int status = member->test(value); status <= 0)
        return status;
    return 1;
  }
  std::string arguments() const override {
    return join(members, [](const Guard *member) { return member->text(); });
  }

  std::vector<const Guard *> members;
};

struct TypeMatchGuard : Guard {
  explicit TypeMatchGuard(nb::handle expected) : type(hold_signed(expected)) {
    if (!PyType_Check(type))
      fail(PyExc_TypeError, "TypeMatchGuard needs a type, not " + type_name_of(expected));
    dispatch = {type_key, identity_key(type)};
  }
  int test(PyObject *value) const override {
    return reinterpret_cast<PyObject *>(Py_TYPE(value)) == type;
  }
  std::string arguments() const override { return show(type); }

  PyObject *type;
};

struct InstanceCheckGuard : Guard {
  explicit InstanceCheckGuard(nb::handle expected) : classes(hold_signed(expected)) {
    if (!PyType_Check(classes)) // `isinstance` knows best what else it accepts
      truth(PyObject_IsInstance(Py_None, classes));
  }
  int test(PyObject *value) const override { return PyObject_IsInstance(value, classes); }
  std::string arguments() const override { return show(classes); }

  PyObject *classes;
};

// Remembers one object, weakly if it can.
struct IdentityGuard : Guard {
  explicit IdentityGuard(nb::handle object) : address(object.ptr()) {
    // An object has one plain weak reference at a time, and a later object at the same address
    // gets another. So the reference, unlike the address, can stand in a signature.
    if (PyType_SUPPORTS_WEAKREFS(Py_TYPE(address)))
      weak =
          reinterpret_cast<PyWeakReference *>(hold_signed(own(PyWeakref_NewRef(address, nullptr))));
    else
      hold_signed(object);
    dispatch = {identity_key, identity_key(address)};
  }
  int test(PyObject *value) const override {
    return value == address && (!weak || weak->wr_object == value);
  }
  std::string arguments() const override {
    if (!weak)
      return show(address);
    nb::object object = own(PyObject_CallNoArgs(reinterpret_cast<PyObject *>(weak)));
    return object.is_none() ? "<dead>" : show(object);
  }

  PyObject *address;
  PyWeakReference *weak = nullptr;
};

struct IdMatchGuard : IdentityGuard {
  using IdentityGuard::IdentityGuard;
};

struct WeakRefMatchGuard : IdentityGuard {
  explicit WeakRefMatchGuard(nb::handle target) : IdentityGuard(referent_of(target)) {}

  static nb::object referent_of(nb::handle target) {
    nb::object object = PyWeakref_CheckRefExact(target.ptr()) ? target() : nb::borrow(target);
    if (object.is_none() && !target.is_none()) // any object that dies at once will do
      return own(PySet_New(nullptr));
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(object.ptr())))
      fail(PyExc_TypeError, "cannot refer weakly to an object of type " + type_name_of(object));
    return object;
  }
};

struct LengthMatchGuard : Guard {
  explicit LengthMatchGuard(nb::handle expected) : length(integer_of(expected, "a length")) {
    if (length < 0)
      fail(PyExc_ValueError, "a length cannot be negative");
    signature.add(length);
  }
  int test(PyObject *value) const override {
    Py_ssize_t actual = PyObject_Length(value);
    return actual < 0 ? -1 : actual == length;
  }
  std::string arguments() const override { return std::to_string(length); }

  int64_t length;
};

struct IntRangeMatchGuard : Guard {
  IntRangeMatchGuard(nb::handle lowest, nb::handle highest)
      : low(lowest.is_none() ? INT64_MIN : integer_of(lowest, "low")),
        high(highest.is_none() ? INT64_MAX : integer_of(highest, "high")) {
    if (low > high)
      fail(PyExc_ValueError, "the range is empty: low is above high");
    signature.add(low);
    signature.add(high);
  }
  int test(PyObject *value) const override {
    if (!PyLong_CheckExact(value))
      return 0;
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow && low <= number && number <= high;
  }
  std::string arguments() const override {
    return std::to_string(low) + ", " + std::to_string(high);
  }

  int64_t low, high;
};

struct ValueMatchGuard : Guard {
  explicit ValueMatchGuard(nb::handle value) : expected(*this, value) {
    auto key_of = expected.is_by_identity() ? identity_key : value_key;
    dispatch = {key_of, key_of(value.ptr())};
  }
  int test(PyObject *value) const override { return expected.matches(value); }
  std::string arguments() const override { return expected.text(); }

  Snapshot expected;
};

// One attribute of an object, as it was.
struct CapturedAttribute {
  CapturedAttribute(Part &owner, nb::handle object, nb::handle attribute)
      : name(owner.hold_name(attribute)),
        expected(owner, own(PyObject_GetAttr(object.ptr(), name))) {}
  int matches(PyObject *object) const {
    nb::object actual = nb::steal(PyObject_GetAttr(object, name));
    return actual.is_valid() ? expected.matches(actual.ptr()) : -1;
  }
  std::string text() const { return from_python(name) + "=" + expected.text(); }

  PyObject *name;
  Snapshot expected;
};

struct AttributeMatchGuard : Guard {
  AttributeMatchGuard(nb::handle object, nb::handle name) : attribute(*this, object, name) {}
  int test(PyObject *value) const override { return attribute.matches(value); }
  std::string arguments() const override { return attribute.text(); }

  CapturedAttribute attribute;
};

struct LayerMatchGuard : IdentityGuard {
  explicit LayerMatchGuard(nb::handle layer)
      : IdentityGuard(layer), training(*this, layer, nb::str("training")) {}
  int test(PyObject *value) const override {
    return IdentityGuard::test(value) ? training.matches(value) : 0;
  }
  std::string arguments() const override {
    return IdentityGuard::arguments() + ", " + training.text();
  }

  CapturedAttribute training;
};

PyObject *check_value(PyObject *self, PyObject *value) {
  return protect<PyObject *>(nullptr, [&]() -> PyObject * {
    int status = unwrap<Guard>(self, "the guard").test(value);
    return status < 0 && !forgive_error() ? nullptr : PyBool_FromLong(status > 0);
  });
}

PyMethodDef check_method = {"check", check_value, METH_O,
                            "check($self, value, /)\n--\n\n"
                            "Whether the guard holds. An ordinary exception counts as a miss."};

} // namespace

void bind_object_guards(nb::module_ &module) {
  using One = nb::init<nb::handle>;
  using Two = nb::init<nb::handle, nb::handle>;
  auto base = bind_class<Guard>(module, "GuardBase", "One question about one value.");
  base.def("get_guard_name", [](const Guard &self) { return self.class_name(); });
  base.def("__repr__", [](const Guard &self) { return to_python(self.text()); });
  bind_fast_method(base, &check_method);

  bind_final<LambdaGuard, Guard>(module, "LambdaGuard", "`function(value)` is true.")
      .def(One(), any("function"));
  bind_final<GuardGroup, Guard>(module, "GuardGroup", "All guards hold. Nested groups flatten.")
      .def(One(), any("guards"))
      .def_prop_ro("guards", [](const GuardGroup &self) {
        nb::list members;
        for (const Guard *member : self.members)
          members.append(nb::find(member));
        return members;
      });
  bind_final<TypeMatchGuard, Guard>(module, "TypeMatchGuard", "The value has exactly this type.")
      .def(One(), any("type"));
  bind_final<InstanceCheckGuard, Guard>(module, "InstanceCheckGuard",
                                        "`isinstance(value, classes)`.")
      .def(One(), any("classes"));
  bind_final<IdMatchGuard, Guard>(module, "IdMatchGuard",
                                  "The same object, which is kept weakly if it can be.")
      .def(One(), any("obj"));
  bind_final<WeakRefMatchGuard, Guard>(module, "WeakRefMatchGuard",
                                       "The same object, given itself or as a weak reference.")
      .def(One(), any("obj"));
  bind_final<LengthMatchGuard, Guard>(module, "LengthMatchGuard", "`len(value) == length`.")
      .def(One(), any("length"));
  bind_final<IntRangeMatchGuard, Guard>(module, "IntRangeMatchGuard",
                                        "An exact int with `low <= value <= high`, in 64 bits.")
      .def(Two(), any("low") = nb::none(), any("high") = nb::none());
  bind_final<ValueMatchGuard, Guard>(module, "ValueMatchGuard",
                                     "The same type and value at every depth; floats by bits.")
      .def(One(), any("value"));
  bind_final<AttributeMatchGuard, Guard>(module, "AttributeMatchGuard",
                                         "The named attribute has the value that `obj`'s had.")
      .def(Two(), any("obj"), any("name"));
  bind_final<LayerMatchGuard, Guard>(module, "LayerMatchGuard",
                                     "The same object, with `.training` as it was.")
      .def(One(), any("layer"));
}

} // namespace sot
