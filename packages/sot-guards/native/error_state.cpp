// What a floating-point flag would do now. That depends on `np.errstate` and on the warnings
// filters; each is analysed again only when the objects that it lives in have been replaced.
#include "guard.h"
#include "text.h"

#include <algorithm>
#include <utility>

namespace sot {
namespace {

struct ErrorState {
  int watched = 0;
  bool interrupts = false;
};

bool is_text(PyObject *value, const char *text) {
  return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

// A module's global that is read far more often than the module is written.
class ModuleGlobal {
public:
  ModuleGlobal(const char *module, const char *name)
      : dict_(nb::module_::import_(module).attr("__dict__")),
        name_(own(PyUnicode_InternFromString(name))) {}

  // Borrowed, or null if absent.
  PyObject *get() {
#if PY_VERSION_HEX < 0x030C0000 // later versions deprecate the tag
    uint64_t version = reinterpret_cast<PyDictObject *>(dict_.ptr())->ma_version_tag;
    if (std::exchange(version_, version) == version)
      return value_;
#endif
    return value_ = PyDict_GetItem(dict_.ptr(), name_.ptr());
  }

private:
  nb::object dict_, name_;
  [[maybe_unused]] uint64_t version_ = 0;
  PyObject *value_ = nullptr;
};

class NumPyModes {
public:
  struct Modes {
    int watched = 0;
    bool warns = false, interrupts = false;
  };

  NumPyModes()
      : geterr_(nb::module_::import_("numpy").attr("geterr")),
        variable_(nb::getattr(nb::module_::import_("numpy._core.umath"), "_extobj_contextvar",
                              nb::none())) {}

  Modes read() {
    // The variable is private to NumPy. Without it, every read asks `geterr`.
    if (!PyContextVar_CheckExact(variable_.ptr()))
      return ask();
    PyObject *current;
    truth(PyContextVar_Get(variable_.ptr(), Py_None, &current));
    nb::object settings = nb::steal(current);
    if (settings.is(settings_))
      return modes_;
    Modes modes = ask();
    modes_ = modes;
    std::swap(settings_, settings); // the old settings die last, as that may run any code
    return modes;
  }

private:
  NB_NOINLINE Modes ask() const {
    nb::object by_flag = geterr_();
    Modes modes;
    int bit = 1;
    for (const char *flag : {"divide", "over", "under", "invalid"}) {
      nb::object mode = by_flag[flag];
      if (!is_text(mode.ptr(), "ignore")) {
        modes.watched |= bit;
        (is_text(mode.ptr(), "warn") ? modes.warns : modes.interrupts) = true;
      }
      bit <<= 1;
    }
    return modes;
  }

  nb::object geterr_, variable_;
  nb::object settings_; // immutable, and kept alive so that its address is not reused
  Modes modes_;
};

class WarningFilters {
public:
  WarningFilters() {
    nb::object flags = nb::module_::import_("sys").attr("flags");
    if (nb::getattr(flags, "context_aware_warnings", nb::none()).equal(nb::int_(1)))
      context_filters_ = nb::module_::import_("warnings").attr("_get_filters");
  }

  // Whether a RuntimeWarning could be an error. When in doubt, it could.
  bool may_raise() {
    nb::object filters =
        context_filters_.is_valid() ? context_filters_() : nb::borrow(filters_.get());
    if (!filters.is_valid() || !PyList_Check(filters.ptr()))
      return true;
    Verdict verdict = is_known(filters.ptr()) ? verdict_ : learn(filters.ptr());
    if (verdict != Verdict::Default)
      return verdict == Verdict::Error;
    nb::handle action = default_action_.get();
    if (action.is(harmless_default_))
      return false;
    if (!action.is_valid() || !PyUnicode_CheckExact(action.ptr()) || is_text(action.ptr(), "error"))
      return true;
    harmless_default_ = nb::borrow(action);
    return false;
  }

private:
  enum class Verdict { Error, Harmless, Default };

  // The list is changed in place, but each filter in it is an immutable tuple.
  bool is_known(PyObject *filters) const {
    PyObject **items = PySequence_Fast_ITEMS(filters);
    return Py_SIZE(filters) == Py_SIZE(known_.ptr()) &&
           std::equal(items, items + Py_SIZE(filters), &PyTuple_GET_ITEM(known_.ptr(), 0));
  }

  NB_NOINLINE Verdict learn(PyObject *filters) {
    nb::object copy = own(PyList_AsTuple(filters));
    Verdict verdict = Verdict::Default;
    for (Py_ssize_t i = 0; verdict == Verdict::Default && i < Py_SIZE(copy.ptr()); ++i)
      verdict = judge(PyTuple_GET_ITEM(copy.ptr(), i));
    verdict_ = verdict;
    std::swap(known_, copy);
    return verdict;
  }

  // A filter is (action, message, category, module, line), and the first that matches decides.
  static Verdict judge(PyObject *filter) {
    if (!PyTuple_Check(filter) || Py_SIZE(filter) != 5)
      return Verdict::Error;
    PyObject **field = &PyTuple_GET_ITEM(filter, 0);
    if (!truth(PyObject_IsSubclass(PyExc_RuntimeWarning, field[2])))
      return Verdict::Default;
    if (is_text(field[0], "error"))
      return Verdict::Error;
    bool matches_all = field[1] == Py_None && field[3] == Py_None && truth(PyObject_Not(field[4]));
    return matches_all ? Verdict::Harmless : Verdict::Default;
  }

  ModuleGlobal filters_{"warnings", "filters"}, default_action_{"warnings", "defaultaction"};
  nb::object context_filters_;
  nb::object known_ = nb::tuple(), harmless_default_ = nb::str("default");
  Verdict verdict_ = Verdict::Default;
};

// Never destroyed: static destructors run after the interpreter has gone.
NumPyModes *numpy_modes;
WarningFilters *warning_filters;

ErrorState current_error_state() {
  NumPyModes::Modes modes = numpy_modes->read();
  return {modes.watched, modes.interrupts || (modes.warns && warning_filters->may_raise())};
}

struct NumPyErrorStateMatchGuard : Guard {
  NumPyErrorStateMatchGuard() : expected(current_error_state()) {
    signature.add(expected.watched);
    signature.add(expected.interrupts);
  }
  int test(PyObject *) const override {
    return protect(-1, [this] {
      ErrorState state = current_error_state();
      return state.watched == expected.watched && state.interrupts == expected.interrupts;
    });
  }
  std::string arguments() const override {
    return "watched=" + std::to_string(expected.watched) +
           ", interrupts=" + spell_bool(expected.interrupts);
  }

  ErrorState expected;
};

} // namespace

void bind_error_state(nb::module_ &module) {
  numpy_modes = new NumPyModes;
  warning_filters = new WarningFilters;
  module.def(
      "numpy_error_state",
      [] {
        ErrorState state = current_error_state();
        return nb::make_tuple(state.watched, state.interrupts);
      },
      "(watched, interrupts): the flags that are not ignored (1 divide, 2 over, 4 under,\n"
      "8 invalid), and whether one of them could raise or call back.");
  bind_final<NumPyErrorStateMatchGuard, Guard>(
      module, "NumPyErrorStateMatchGuard",
      "`numpy_error_state()` is as it was. The value is ignored.")
      .def(nb::init<>());
}

} // namespace sot
