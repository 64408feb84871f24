// interpreter.h for every supported CPython, over that version's adapter.
#define Py_BUILD_CORE_MODULE
#include "interpreter.h"

#if SOT_SUPPORTED

#if PY_MINOR_VERSION == 11
#include "cpython/311.h"
#elif PY_MINOR_VERSION == 12
#include "cpython/312.h"
#elif PY_MINOR_VERSION == 13
#include "cpython/313.h"
#elif PY_MINOR_VERSION == 14
#include "cpython/314.h"
#else
#include "cpython/315.h"
#endif

#if PY_MINOR_VERSION == 11
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

namespace sot::interpreter {
namespace {

Py_ssize_t attachment_index = -1;

_Py_CODEUNIT *unit_at(Frame *frame, int offset) {
  return _PyCode_CODE(version::code_of(frame)) + offset / code_unit;
}

int stack_depth(Frame *frame) {
  return version::slots_in_use(frame) - version::code_of(frame)->co_nlocalsplus;
}

void put_on_top(Frame *frame) {
  PyThreadState *thread = PyThreadState_Get();
  frame->previous = std::exchange(version::top_frame(thread), frame);
  version::count_frames(thread, 1);
}

PyGenObject *as_generator(PyObject *object) { return reinterpret_cast<PyGenObject *>(object); }

Frame *frame_of_generator(PyObject *generator) {
  return reinterpret_cast<Frame *>(&as_generator(generator)->gi_iframe);
}

Instruction describe(int opcode, int oparg) {
  Instruction instruction;
  instruction.exists = true;
  instruction.effect = PyCompile_OpcodeStackEffectWithJump(opcode, oparg, 0);
  instruction.jump_effect = PyCompile_OpcodeStackEffectWithJump(opcode, oparg, 1);
  switch (opcode) {
  case JUMP_FORWARD:
    instruction.falls_through = false;
    [[fallthrough]];
  case FOR_ITER:
  case SEND:
    instruction.jump = oparg;
    break;
  case JUMP_BACKWARD:
  case JUMP_BACKWARD_NO_INTERRUPT:
    instruction.falls_through = false;
    instruction.jump = -oparg;
    break;
  case RETURN_VALUE:
  case RAISE_VARARGS:
  case RERAISE:
    instruction.falls_through = false;
    break;
  case YIELD_VALUE:
    instruction.yields = true;
    instruction.delegates = oparg & 1;
    break;
  case RETURN_GENERATOR:
    instruction.effect = 1; // the first value sent in
    break;
  case EXTENDED_ARG:
    instruction.is_prefix = true;
    instruction.effect = 0;
    break;
  case CALL:
  case CALL_FUNCTION_EX:
    instruction.is_call = true;
    break;
  case PUSH_NULL:
    instruction.null_from_top = 1;
    break;
  case SWAP:
    instruction.swaps = oparg;
    break;
  }
  version::describe(opcode, oparg, instruction);
  return instruction;
}

// A call that waits for its frame. Making the frame can run finalizers, and so other calls and
// other threads: requests nest, and the hook stays until the last one is gone.
struct Request {
  PyObject *target; // a function or a generator that nobody else can run
  FrameBody body;
  void *context;
  Request *outer;
};

thread_local Request *waiting = nullptr;
int n_requests = 0;
_PyFrameEvalFunction displaced_hook = nullptr;

PyObject *hook(PyThreadState *thread, Frame *frame, int throwing);

void arm(PyThreadState *thread, Request *request) {
  waiting = request;
  if (n_requests++ == 0) {
    displaced_hook = _PyInterpreterState_GetEvalFrameFunc(thread->interp);
    _PyInterpreterState_SetEvalFrameFunc(thread->interp, hook);
  }
}

void disarm(PyThreadState *thread, Request *request) {
  waiting = request->outer;
  if (--n_requests == 0)
    _PyInterpreterState_SetEvalFrameFunc(thread->interp, displaced_hook);
}

PyObject *hook(PyThreadState *thread, Frame *frame, int throwing) {
  Request *request = waiting;
  if (!request || throwing ||
      !(PyGen_Check(request->target) ? frame == frame_of_generator(request->target)
                                     : version::function_of(frame) == request->target))
    return displaced_hook(thread, frame, throwing);
  disarm(thread, request);
  return request->body(frame, request->context);
}

template <typename Call>
PyObject *with_hook(PyObject *target, FrameBody body, void *context, Call call) {
  PyThreadState *thread = PyThreadState_Get();
  Request request{target, body, context, waiting};
  arm(thread, &request);
  PyObject *result = call();
  if (waiting == &request) // it failed before there was a frame
    disarm(thread, &request);
  return result;
}

// Profilers pair each return with a call, which only the RESUME instruction reports.
bool report_call(PyThreadState *thread, Frame *frame, int offset) {
  link(frame, offset);
  Ref object = Ref::steal(reinterpret_cast<PyObject *>(PyThreadState_GetFrame(thread)));
  int status = 0;
  if (object && thread->c_profilefunc) {
    PyThreadState_EnterTracing(thread);
    status = thread->c_profilefunc(thread->c_profileobj, frame->frame_obj, PyTrace_CALL, Py_None);
    PyThreadState_LeaveTracing(thread);
  }
  unlink(frame);
  return status == 0;
}

} // namespace

int count_local_slots(PyCodeObject *code) { return code->co_nlocalsplus; }

SlotKind slot_kind(PyCodeObject *code, int index) {
  _PyLocals_Kind kind = _PyLocals_GetKind(code->co_localspluskinds, index);
  if (kind & CO_FAST_FREE)
    return SlotKind::free;
  return kind & CO_FAST_CELL ? SlotKind::cell : SlotKind::local;
}

PyObject *slot_name(PyCodeObject *code, int index) {
  return PyTuple_GET_ITEM(code->co_localsplusnames, index);
}

int body_offset(PyCodeObject *code) { return code->_co_firsttraceable * code_unit; }

int handler_lag() { return version::handler_lag; }

bool decode(PyCodeObject *code, std::vector<Instruction> &instructions) {
  Ref bytes = Ref::steal(PyCode_GetCode(code)); // not specialised, and with blank caches
  if (!bytes)
    return false;
  auto *text = reinterpret_cast<const unsigned char *>(PyBytes_AS_STRING(bytes.get()));
  instructions.resize(PyBytes_GET_SIZE(bytes.get()) / code_unit);
  unsigned extension = 0;
  for (int offset = 0; offset < PyBytes_GET_SIZE(bytes.get()); offset += code_unit) {
    int opcode = text[offset];
    if (opcode == CACHE)
      continue;
    unsigned oparg = extension | text[offset + 1];
    extension = opcode == EXTENDED_ARG ? oparg << 8 : 0;
    instructions[offset / code_unit] = describe(opcode, oparg);
  }
  return true;
}

bool reserve_attachment(freefunc destroy) {
  attachment_index = PyUnstable_Eval_RequestCodeExtraIndex(destroy);
  if (attachment_index < 0)
    PyErr_SetString(PyExc_RuntimeError, "code objects have no scratch slot left");
  return attachment_index >= 0;
}

void *attachment(PyCodeObject *code) {
  void *data = nullptr;
  PyUnstable_Code_GetExtra(reinterpret_cast<PyObject *>(code), attachment_index, &data);
  return data;
}

bool attach(PyCodeObject *code, void *data) {
  return PyUnstable_Code_SetExtra(reinterpret_cast<PyObject *>(code), attachment_index, data) == 0;
}

bool is_tracing() {
  PyThreadState *thread = PyThreadState_Get();
  return thread->c_tracefunc || version::is_monitored(thread);
}

bool is_instrumented(PyCodeObject *code) {
  return version::is_instrumented(PyThreadState_Get(), code);
}

// Throwing into a frame instruments its code. No tool is told of this one.
PyObject *instrument(Frame *frame, void *) {
  PyThreadState *thread = PyThreadState_Get();
  PyThreadState_EnterTracing(thread);
  PyErr_SetNone(PyExc_GeneratorExit);
  Py_XDECREF(_PyEval_EvalFrameDefault(thread, frame, 1));
  PyThreadState_LeaveTracing(thread);
  if (!PyErr_ExceptionMatches(PyExc_GeneratorExit))
    return nullptr;
  PyErr_Clear();
  Py_RETURN_NONE;
}

Frame *top_frame() { return version::top_frame(PyThreadState_Get()); }
void set_top_frame(Frame *frame) { version::top_frame(PyThreadState_Get()) = frame; }
Frame *caller_of(Frame *frame) { return frame->previous; }
PyObject *globals_of(Frame *frame) {
  return _PyFrame_IsIncomplete(frame) ? nullptr : frame->f_globals;
}

void allow_c_recursion(int units) { version::allow_c_recursion(PyThreadState_Get(), units); }

StackLimits exchange_limits(StackLimits limits) {
  return version::exchange_limits(PyThreadState_Get(), limits);
}

PyObject *intercept(PyObject *function, PyObject *const *args, size_t nargsf, PyObject *kwnames,
                    FrameBody body, void *context) {
  return with_hook(function, body, context,
                   [=] { return PyObject_Vectorcall(function, args, nargsf, kwnames); });
}

bool was_cleared(Frame *frame) { return stack_depth(frame) < 0; }
PyObject *local(Frame *frame, int index) { return version::borrow(frame->localsplus[index]); }

Ref exchange_local(Frame *frame, int index, Ref value) {
  auto old = std::exchange(frame->localsplus[index], version::to_slot(value.release()));
  return Ref::steal(version::from_slot(old));
}

void push(Frame *frame, Ref value) {
  int top = version::slots_in_use(frame);
  frame->localsplus[top] = version::to_slot(value.release());
  version::use_slots(frame, top + 1);
}

Ref pop(Frame *frame) {
  int top = version::slots_in_use(frame) - 1;
  version::use_slots(frame, top);
  return Ref::steal(version::from_slot(frame->localsplus[top]));
}

PyObject *function_of(Frame *frame) { return static_cast<PyObject *>(version::function_of(frame)); }

bool append_stack(Frame *frame, PyObject *list) {
  for (int i = version::code_of(frame)->co_nlocalsplus; i < version::slots_in_use(frame); ++i) {
    Py_ssize_t index = version::index_in(frame->localsplus[i]);
    if (index >= 0) {
      Ref iterator = Ref::steal(PyObject_GetIter(local(frame, i - 1)));
      if (!iterator || !Ref::steal(PyObject_CallMethod(iterator.get(), "__setstate__", "n", index)))
        return false;
      PyList_SetItem(list, PyList_GET_SIZE(list) - 1, iterator.release());
    }
    PyObject *value = index >= 0 ? nullptr : local(frame, i);
    if (PyList_Append(list, value ? value : empty_slot) < 0)
      return false;
  }
  return true;
}

void clear_stack(Frame *frame) {
  while (stack_depth(frame) > 0)
    pop(frame);
}

void link(Frame *frame, int offset) {
  version::stand_in(frame, unit_at(frame, offset));
  put_on_top(frame);
}

void unlink(Frame *frame) {
  PyThreadState *thread = PyThreadState_Get();
  version::top_frame(thread) = std::exchange(frame->previous, nullptr);
  version::count_frames(thread, -1);
}

PyObject *run_from(Frame *frame, int offset) {
  PyThreadState *thread = PyThreadState_Get();
  PyCodeObject *code = version::code_of(frame);
  bool profiled = thread->c_profilefunc && !thread->tracing;
  if (profiled && offset != body_offset(code) && !report_call(thread, frame, offset))
    return throw_at(frame, offset);
  version::stand_before(frame, unit_at(frame, offset));
  return _PyEval_EvalFrameDefault(thread, frame, 0);
}

PyObject *throw_at(Frame *frame, int offset) {
  version::stand_in(frame, unit_at(frame, offset));
  return _PyEval_EvalFrameDefault(PyThreadState_Get(), frame, 1);
}

Frame *unstarted_frame(PyObject *generator) {
  bool is_new = as_generator(generator)->gi_frame_state == FRAME_CREATED;
  return is_new ? frame_of_generator(generator) : nullptr;
}

void suspend_at(PyObject *generator, int offset, bool delegates) {
  Frame *frame = frame_of_generator(generator);
  version::suspend(as_generator(generator), frame, unit_at(frame, offset), delegates);
}

void set_handled(PyObject *generator, PyObject *handled) {
  Py_XDECREF(std::exchange(as_generator(generator)->gi_exc_state.exc_value, Py_XNewRef(handled)));
}

PyObject *intercept_send(PyObject *generator, FrameBody body, void *context) {
  return with_hook(generator, body, context,
                   [=] { return PyObject_CallMethod(generator, "send", "O", Py_None); });
}

Ref new_marker(PyCodeObject *code, PyObject *globals, int offset) {
  PyObject *locals = code->co_flags & CO_OPTIMIZED ? nullptr : globals; // a module's are the same
  PyFrameObject *object = PyFrame_New(PyThreadState_Get(), code, globals, locals);
  Ref marker = Ref::steal(reinterpret_cast<PyObject *>(object));
  if (!marker)
    return marker;
  Frame *frame = object->f_frame;
  // Past the prologue, `f_locals` and `super()` take the cells for granted.
  for (int i = 0; i < code->co_nlocalsplus; ++i) {
    if (slot_kind(code, i) == SlotKind::local)
      continue;
    Ref cell = Ref::steal(PyCell_New(nullptr));
    if (!cell)
      return cell;
    exchange_local(frame, i, std::move(cell));
  }
  version::stand_in(frame, unit_at(frame, offset));
  return marker;
}

Frame *frame_of_marker(PyObject *marker) {
  return reinterpret_cast<PyFrameObject *>(marker)->f_frame;
}

void link_marker(PyObject *marker) {
  Frame *frame = frame_of_marker(marker);
  frame->frame_obj = reinterpret_cast<PyFrameObject *>(Py_NewRef(marker));
  put_on_top(frame);
}

bool unlink_marker(PyObject *marker) {
  auto *object = reinterpret_cast<PyFrameObject *>(marker);
  Frame *frame = object->f_frame;
  unlink(frame);
  Py_CLEAR(frame->frame_obj);
  if (Py_REFCNT(marker) == 1)
    return (!frame->f_locals || frame->f_locals == frame->f_globals) && !object->f_trace &&
           stack_depth(frame) == 0;
  // It outlives the call, so it needs its caller as an object, like any finished frame.
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  object->f_back = PyThreadState_GetFrame(PyThreadState_Get());
  PyErr_Restore(type, value, traceback);
  return false;
}

const uint8_t *attention_flag() { return version::attention_flag(PyThreadState_Get()); }
bool attend() { return version::attend(PyThreadState_Get()); }

// CPython runs handlers only on the thread whose identity it has noted. That is an aligned address,
// so its lowest bit can make it no thread's for a while.
bool hold_signals(bool held) {
  unsigned long &noted = _PyRuntime.main_thread;
  if ((noted & ~1ul) != PyThread_get_thread_ident())
    return false;
  const bool were_held = noted & 1;
  if (held == were_held)
    return were_held;
  noted ^= 1;
  if (held)
    version::put_off_signals(PyThreadState_Get());
  else
    version::recall_signals(PyThreadState_Get());
  return were_held;
}

} // namespace sot::interpreter

#endif
