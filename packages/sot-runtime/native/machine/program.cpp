// A Program calls one generated function, and turns what it leaves behind into Python objects.
#include "numpy_api.h"

#include <structmember.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "boxing.h"
#include "exports.h"

namespace nb = nanobind;

namespace {

using Entry = int64_t (*)(PyObject *const *inputs, PyObject *const *constants, void **slots,
                          int64_t *words);
constexpr int64_t kDone = -1, kRaised = -2; // any other status is the index of an exit

constexpr Py_ssize_t kMaxCells = 1 << 24;
constexpr Py_ssize_t kCellsOnStack = 512;

// One value of an exit, and where to find it.
struct Leaf {
  enum Kind { kInput, kConstant, kArray, kObject, kBool, kInt, kFloat, kScalar, kView } kind;
  Py_ssize_t index;      // of an input, a constant, a slot or a word
  Py_ssize_t detail = 0; // a scalar's type number, or a view's first word
  Py_ssize_t ndim = 0;
};

using Exits = std::vector<std::vector<Leaf>>;

struct Program {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  Entry entry;
  PyObject *constants; // a tuple, whose items are the addresses that the code reads
  PyObject *keep;
  Py_ssize_t n_arrays, n_slots, n_words;
  Py_ssize_t n_inputs; // as many as the exits name
  Exits *exits;
};

struct Exit {
  PyObject ob_base;
  PyObject *program;
  PyObject *values;
  PyObject *error;
  Py_ssize_t index;
};

PyTypeObject *exit_type;

Program *as_program(PyObject *self) { return reinterpret_cast<Program *>(self); }
Exit *as_exit(PyObject *self) { return reinterpret_cast<Exit *>(self); }

// ---- Running. No destructors here: at shutdown CPython unwinds daemon threads without the GIL.

struct Run {
  Program *program;
  PyObject *const *inputs;
  void **slots;
  int64_t *words;
};

PyObject *box_view(Array *base, const int64_t *words, Py_ssize_t ndim) {
  Array *view = sot_array_view(base, reinterpret_cast<char *>(words[0]), ndim, words + 1);
  PyObject *object = sot_array_box(view);
  sot_array_release(view);
  return object;
}

PyObject *box_leaf(const Run &run, const Leaf &leaf) {
  switch (leaf.kind) {
  case Leaf::kInput:
    return Py_NewRef(run.inputs[leaf.index]);
  case Leaf::kConstant:
    return Py_NewRef(PyTuple_GET_ITEM(run.program->constants, leaf.index));
  case Leaf::kBool:
    return PyBool_FromLong(static_cast<uint8_t>(run.words[leaf.index]));
  case Leaf::kInt:
    return PyLong_FromLongLong(run.words[leaf.index]);
  case Leaf::kFloat: {
    double value;
    std::memcpy(&value, &run.words[leaf.index], sizeof value);
    return PyFloat_FromDouble(value);
  }
  case Leaf::kScalar:
    return sot_scalar_box(leaf.detail, run.words[leaf.index]);
  case Leaf::kArray:
  case Leaf::kObject:
  case Leaf::kView:
    break;
  }
  void *content = run.slots[leaf.index];
  if (!content)
    Py_RETURN_NONE;
  if (leaf.kind == Leaf::kObject)
    return Py_NewRef(static_cast<PyObject *>(content));
  auto *array = static_cast<Array *>(content);
  return leaf.kind == Leaf::kArray ? sot_array_box(array)
                                   : box_view(array, run.words + leaf.detail, leaf.ndim);
}

// The pending exception with its traceback, or None.
PyObject *take_error() {
  if (!PyErr_Occurred())
    Py_RETURN_NONE;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyException_SetTraceback(value, traceback ? traceback : Py_None);
  Py_DECREF(type);
  Py_XDECREF(traceback);
  return value;
}

PyObject *make_exit(const Run &run, Py_ssize_t index) {
  const std::vector<Leaf> &leaves = (*run.program->exits)[index];
  PyObject *error = take_error();
  PyObject *values = PyList_New(leaves.size());
  for (size_t i = 0; values && i < leaves.size(); ++i) {
    if (PyObject *value = box_leaf(run, leaves[i]))
      PyList_SET_ITEM(values, i, value);
    else
      Py_CLEAR(values);
  }
  PyObject *self = values ? exit_type->tp_alloc(exit_type, 0) : nullptr;
  if (!self) {
    Py_XDECREF(values);
    Py_DECREF(error);
    return nullptr;
  }
  Exit *exit = as_exit(self);
  exit->program = Py_NewRef(run.program);
  exit->values = values;
  exit->error = error;
  exit->index = index;
  return self;
}

PyObject *outcome_of(const Run &run, int64_t status) {
  if (status == kDone)
    return reinterpret_cast<PyObject *>(run.words[0]);
  if (status == kRaised)
    return nullptr;
  if (static_cast<uint64_t>(status) < run.program->exits->size())
    return make_exit(run, status);
  return PyErr_Format(PyExc_SystemError, "generated code left by exit %lld, which does not exist",
                      static_cast<long long>(status));
}

PyObject *program_call(PyObject *self, PyObject *const *inputs, size_t nargsf, PyObject *kwnames) {
  Program *program = as_program(self);
  if (kwnames && PyTuple_GET_SIZE(kwnames))
    return PyErr_Format(PyExc_TypeError, "a program takes no keyword arguments");
  if (PyVectorcall_NARGS(nargsf) < program->n_inputs)
    return PyErr_Format(PyExc_TypeError, "the program takes at least %zd inputs, but got %zd",
                        program->n_inputs, PyVectorcall_NARGS(nargsf));

  alignas(16) char on_stack[kCellsOnStack * 8];
  Py_ssize_t n_cells = program->n_words + program->n_slots;
  void *cells = n_cells <= kCellsOnStack ? on_stack : PyMem_Malloc(n_cells * 8);
  if (!cells)
    return PyErr_NoMemory();
  auto *words = static_cast<int64_t *>(cells);
  auto *slots = reinterpret_cast<void **>(words + program->n_words);
  std::fill_n(slots, program->n_slots, nullptr);

  PyObject *const *constants = reinterpret_cast<PyTupleObject *>(program->constants)->ob_item;
  int64_t status = program->entry(inputs, constants, slots, words);
  PyObject *result = outcome_of({program, inputs, slots, words}, status);

  for (Py_ssize_t i = 0; i < program->n_slots; ++i) {
    if (!slots[i])
      continue;
    if (i < program->n_arrays)
      sot_array_release(static_cast<Array *>(slots[i]));
    else
      Py_DECREF(static_cast<PyObject *>(slots[i]));
  }
  if (cells != on_stack)
    PyMem_Free(cells);
  return result;
}

// ---- Building

bool within(Py_ssize_t index, Py_ssize_t start, Py_ssize_t stop) {
  return start <= index && index < stop;
}

Leaf read_leaf(const Program &program, nb::handle description) {
  nb::tuple fields(description);
  const char *text;
  Py_ssize_t first, second = 0, third = 0;
  if (!PyArg_ParseTuple(fields.ptr(), "sn|nn:leaf", &text, &first, &second, &third))
    throw nb::python_error();
  auto is = [&](std::string_view name, size_t n_fields) {
    return name == text && fields.size() == n_fields;
  };
  bool is_array = within(first, 0, program.n_arrays), is_word = within(first, 0, program.n_words);

  if (is("input", 2) && within(first, 0, kMaxCells))
    return {Leaf::kInput, first};
  if (is("constant", 2) && within(first, 0, PyTuple_GET_SIZE(program.constants)))
    return {Leaf::kConstant, first};
  if (is("array", 2) && is_array)
    return {Leaf::kArray, first};
  if (is("object", 2) && within(first, program.n_arrays, program.n_slots))
    return {Leaf::kObject, first};
  if (is("bool", 2) && is_word)
    return {Leaf::kBool, first};
  if (is("int", 2) && is_word)
    return {Leaf::kInt, first};
  if (is("float", 2) && is_word)
    return {Leaf::kFloat, first};
  if (is("scalar", 3) && is_word && native_itemsize(second))
    return {Leaf::kScalar, first, second};
  if (is("view", 4) && is_array && within(third, 0, kMaxRank + 1) &&
      within(second, 0, program.n_words - 2 * third))
    return {Leaf::kView, first, second, third};
  PyErr_Format(PyExc_ValueError,
               "%R is no leaf of a program with %zd constants, %zd arrays, %zd objects and "
               "%zd words",
               fields.ptr(), PyTuple_GET_SIZE(program.constants), program.n_arrays,
               program.n_slots - program.n_arrays, program.n_words);
  throw nb::python_error();
}

void read_exits(Program &program, nb::handle descriptions) {
  program.exits = new Exits;
  for (nb::handle description : descriptions) {
    std::vector<Leaf> &leaves = program.exits->emplace_back();
    for (nb::handle leaf : description) {
      leaves.push_back(read_leaf(program, leaf));
      if (leaves.back().kind == Leaf::kInput)
        program.n_inputs = std::max(program.n_inputs, leaves.back().index + 1);
    }
  }
}

PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  static const char *names[] = {"address", "constants", "n_slots", "n_words",
                                "exits",   "keep",      nullptr};
  Py_ssize_t address, n_arrays, n_objects, n_words;
  PyObject *constants, *exits, *keep;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "nO(nn)nOO:Program", const_cast<char **>(names),
                                   &address, &constants, &n_arrays, &n_objects, &n_words, &exits,
                                   &keep))
    return nullptr;
  if (address <= 0)
    return PyErr_Format(PyExc_ValueError, "%zd is not the address of a function", address);
  for (Py_ssize_t count : {n_arrays, n_objects, n_words}) {
    if (!within(count, 0, kMaxCells))
      return PyErr_Format(PyExc_ValueError, "a count of slots or words is 0 to %zd, not %zd",
                          kMaxCells - 1, count);
  }

  nb::object self = nb::steal(type->tp_alloc(type, 0));
  if (!self.is_valid())
    return nullptr;
  Program &program = *as_program(self.ptr());
  program.vectorcall = program_call;
  program.entry = reinterpret_cast<Entry>(address);
  program.keep = Py_NewRef(keep);
  program.n_arrays = n_arrays;
  program.n_slots = n_arrays + n_objects;
  program.n_words = std::max<Py_ssize_t>(n_words, 1); // the result needs one
  if (!(program.constants = PySequence_Tuple(constants)))
    return nullptr;
  try {
    read_exits(program, exits);
  } catch (nb::python_error &error) {
    error.restore();
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  }
  return self.release().ptr();
}

// ---- The two types

void free_instance(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

// There is no tp_clear: the fields are set once, so any cycle also runs through something mutable.
int program_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_program(self)->constants);
  Py_VISIT(as_program(self)->keep);
  return 0;
}

void program_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(as_program(self)->constants);
  Py_XDECREF(as_program(self)->keep);
  delete as_program(self)->exits;
  free_instance(self);
}

int exit_traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_exit(self)->program);
  Py_VISIT(as_exit(self)->values);
  Py_VISIT(as_exit(self)->error);
  return 0;
}

int exit_clear(PyObject *self) {
  Py_CLEAR(as_exit(self)->program);
  Py_CLEAR(as_exit(self)->values);
  Py_CLEAR(as_exit(self)->error);
  return 0;
}

void exit_dealloc(PyObject *self) {
  PyObject_GC_UnTrack(self);
  exit_clear(self);
  free_instance(self);
}

template <typename Function> void *slot(Function *function) {
  return reinterpret_cast<void *>(function);
}

constexpr unsigned kTypeFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE;

PyMemberDef program_members[] = {
    {"keep", T_OBJECT_EX, offsetof(Program, keep), READONLY, nullptr},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Program, vectorcall), READONLY, nullptr},
    {}};

PyType_Slot program_slots[] = {
    {Py_tp_new, slot(program_new)},           {Py_tp_dealloc, slot(program_dealloc)},
    {Py_tp_traverse, slot(program_traverse)}, {Py_tp_call, slot(PyVectorcall_Call)},
    {Py_tp_members, program_members},         {}};

PyType_Spec program_spec = {"sot_runtime._native._machine.Program", sizeof(Program), 0,
                            kTypeFlags | Py_TPFLAGS_HAVE_VECTORCALL, program_slots};

// `error` can be set, so that whoever throws it can let go of it.
PyMemberDef exit_members[] = {{"program", T_OBJECT_EX, offsetof(Exit, program), READONLY, nullptr},
                              {"index", T_PYSSIZET, offsetof(Exit, index), READONLY, nullptr},
                              {"values", T_OBJECT_EX, offsetof(Exit, values), READONLY, nullptr},
                              {"error", T_OBJECT_EX, offsetof(Exit, error), 0, nullptr},
                              {}};

PyType_Slot exit_slots[] = {{Py_tp_dealloc, slot(exit_dealloc)},
                            {Py_tp_traverse, slot(exit_traverse)},
                            {Py_tp_clear, slot(exit_clear)},
                            {Py_tp_members, exit_members},
                            {}};

PyType_Spec exit_spec = {"sot_runtime._native._machine.Exit", sizeof(Exit), 0,
                         kTypeFlags | Py_TPFLAGS_DISALLOW_INSTANTIATION, exit_slots};

PyTypeObject *add_type(nb::module_ &m, PyType_Spec &spec) {
  auto *type = reinterpret_cast<PyTypeObject *>(PyType_FromSpec(&spec));
  if (!type || PyModule_AddType(m.ptr(), type) < 0)
    throw nb::python_error();
  return type;
}

} // namespace

SOT_BIND(m) {
  add_type(m, program_spec);
  exit_type = add_type(m, exit_spec);
}
