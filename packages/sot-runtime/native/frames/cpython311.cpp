// interpreter.h for CPython 3.11.
#define Py_BUILD_CORE_MODULE
#include "interpreter.h"

#ifdef SOT_CPYTHON_311

#include <frameobject.h>
#include <opcode.h>

// C11's <stdatomic.h> is not C++17. The header's other definitions have the same layout.
#undef HAVE_STD_ATOMIC
#include <internal/pycore_code.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>

namespace sot::interpreter {
namespace {

Py_ssize_t attachment_index = -1;

_Py_CODEUNIT *unit_at(Frame *frame, int offset) {
  return _PyCode_CODE(frame->f_code) + offset / code_unit;
}

Instruction describe(int opcode, int oparg, int next_offset) {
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
  case JUMP_IF_FALSE_OR_POP:
  case JUMP_IF_TRUE_OR_POP:
  case POP_JUMP_FORWARD_IF_FALSE:
  case POP_JUMP_FORWARD_IF_TRUE:
  case POP_JUMP_FORWARD_IF_NONE:
  case POP_JUMP_FORWARD_IF_NOT_NONE:
    instruction.target = next_offset + oparg * code_unit;
    break;
  case JUMP_BACKWARD:
  case JUMP_BACKWARD_NO_INTERRUPT:
    instruction.falls_through = false;
    [[fallthrough]];
  case POP_JUMP_BACKWARD_IF_FALSE:
  case POP_JUMP_BACKWARD_IF_TRUE:
  case POP_JUMP_BACKWARD_IF_NONE:
  case POP_JUMP_BACKWARD_IF_NOT_NONE:
    instruction.target = next_offset - oparg * code_unit;
    break;
  case RETURN_VALUE:
  case RAISE_VARARGS:
  case RERAISE:
    instruction.falls_through = false;
    break;
  case YIELD_VALUE:
    instruction.yields = true;
    break;
  case RETURN_GENERATOR:
    instruction.effect = 1; // the first value sent in
    break;
  case EXTENDED_ARG:
  case KW_NAMES:
  case PRECALL: // the compiler books the arguments here, but it is CALL that pops them
    instruction.is_prefix = true;
    instruction.effect = 0;
    break;
  case CALL:
    instruction.effect = -oparg - 1;
    [[fallthrough]];
  case CALL_FUNCTION_EX:
    instruction.is_call = true;
    break;
  case PUSH_NULL:
    instruction.null_from_top = 1;
    break;
  case LOAD_METHOD:
    instruction.null_from_top = 2;
    break;
  case LOAD_GLOBAL:
    instruction.null_from_top = oparg & 1 ? 2 : 0;
    break;
  }
  return instruction;
}

// A call that waits for its frame. Binding the arguments can run finalizers, and so other calls
// and other threads: requests nest, and the hook stays until the last one is gone.
struct Request {
  PyObject *target; // a function, or a generator
  _PyCFrame *caller;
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
  void *target = frame->f_func;
  if (frame->owner == FRAME_OWNED_BY_GENERATOR)
    target = _PyFrame_GetGenerator(frame);
  if (!request || throwing || target != request->target || thread->cframe != request->caller)
    return displaced_hook(thread, frame, throwing);
  disarm(thread, request);
  frame->previous = thread->cframe->current_frame;
  return request->body(frame, request->context);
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
  set_top_frame(frame->previous);
  return status == 0;
}

// Taking the GIL recomputes the attention flag, and raises the request for an asynchronous
// exception again in the thread that has one.
void yield_gil(PyThreadState *thread) {
  thread->interp->ceval.pending.async_exc = 0;
  PyEval_RestoreThread(PyEval_SaveThread());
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
    instructions[offset / code_unit] = describe(opcode, oparg, offset + code_unit);
  }
  return true;
}

bool reserve_attachment(freefunc destroy) {
  attachment_index = _PyEval_RequestCodeExtraIndex(destroy);
  if (attachment_index < 0)
    PyErr_SetString(PyExc_RuntimeError, "code objects have no scratch slot left");
  return attachment_index >= 0;
}

void *attachment(PyCodeObject *code) {
  void *data = nullptr;
  _PyCode_GetExtra(reinterpret_cast<PyObject *>(code), attachment_index, &data);
  return data;
}

bool attach(PyCodeObject *code, void *data) {
  return _PyCode_SetExtra(reinterpret_cast<PyObject *>(code), attachment_index, data) == 0;
}

bool is_tracing() { return PyThreadState_Get()->c_tracefunc != nullptr; }
Frame *top_frame() { return PyThreadState_Get()->cframe->current_frame; }
void set_top_frame(Frame *frame) { PyThreadState_Get()->cframe->current_frame = frame; }
Frame *caller_of(Frame *frame) { return frame->previous; }
PyObject *globals_of(Frame *frame) { return frame->f_globals; }

PyObject *intercept(PyObject *function, PyObject *const *args, size_t nargsf, PyObject *kwnames,
                    FrameBody body, void *context) {
  PyThreadState *thread = PyThreadState_Get();
  Request request{function, thread->cframe, body, context, waiting};
  arm(thread, &request);
  PyObject *result = _PyFunction_Vectorcall(function, args, nargsf, kwnames);
  if (waiting == &request) // the arguments did not bind
    disarm(thread, &request);
  return result;
}

PyObject *intercept_send(PyObject *generator, FrameBody body, void *context) {
  PyThreadState *thread = PyThreadState_Get();
  Request request{generator, thread->cframe, body, context, waiting};
  arm(thread, &request);
  PyObject *result = PyObject_CallMethod(generator, "send", "O", Py_None);
  if (waiting == &request)
    disarm(thread, &request);
  return result;
}

Frame *unstarted_frame(PyObject *generator) {
  auto *self = reinterpret_cast<PyGenObject *>(generator);
  return self->gi_frame_state == FRAME_CREATED ? reinterpret_cast<Frame *>(self->gi_iframe)
                                               : nullptr;
}

void suspend_at(PyObject *generator, int offset) {
  Frame *frame = unstarted_frame(generator);
  frame->prev_instr = unit_at(frame, offset);
  reinterpret_cast<PyGenObject *>(generator)->gi_frame_state = FRAME_SUSPENDED;
}

void set_handled(PyObject *generator, PyObject *handled) {
  Py_XSETREF(reinterpret_cast<PyGenObject *>(generator)->gi_exc_state.exc_value,
             Py_XNewRef(handled));
}

void clear_stack(Frame *frame) {
  while (frame->stacktop > frame->f_code->co_nlocalsplus)
    Py_XDECREF(_PyFrame_StackPop(frame));
}

Ref exchange_local(Frame *frame, int index, Ref value) {
  return Ref::steal(std::exchange(frame->localsplus[index], value.release()));
}

void push(Frame *frame, Ref value) { _PyFrame_StackPush(frame, value.release()); }

void link(Frame *frame, int offset) {
  _PyCFrame *running = PyThreadState_Get()->cframe;
  frame->prev_instr = unit_at(frame, offset);
  frame->is_entry = true;
  frame->previous = std::exchange(running->current_frame, frame);
}

PyObject *run_from(Frame *frame, int offset) {
  PyThreadState *thread = PyThreadState_Get();
  bool profiled = thread->c_profilefunc && !thread->tracing;
  if (profiled && offset != body_offset(frame->f_code) && !report_call(thread, frame, offset))
    return throw_at(frame, offset);
  frame->prev_instr = unit_at(frame, offset) - 1;
  return _PyEval_EvalFrameDefault(thread, frame, 0);
}

PyObject *throw_at(Frame *frame, int offset) {
  frame->prev_instr = unit_at(frame, offset);
  return _PyEval_EvalFrameDefault(PyThreadState_Get(), frame, 1);
}

Ref new_marker(PyCodeObject *code, PyObject *globals, int offset) {
  PyFrameObject *object = PyFrame_New(PyThreadState_Get(), code, globals, nullptr);
  Ref marker = Ref::steal(reinterpret_cast<PyObject *>(object));
  if (!marker)
    return marker;
  Frame *frame = object->f_frame;
  // Past the prologue, `f_locals` and `super()` take the cells for granted.
  for (int i = 0; i < code->co_nlocalsplus; ++i) {
    if (slot_kind(code, i) != SlotKind::local && !(frame->localsplus[i] = PyCell_New(nullptr)))
      return Ref();
  }
  frame->prev_instr = unit_at(frame, offset);
  return marker;
}

void link_marker(PyObject *marker) {
  Frame *frame = reinterpret_cast<PyFrameObject *>(marker)->f_frame;
  frame->frame_obj = reinterpret_cast<PyFrameObject *>(Py_NewRef(marker));
  frame->previous = std::exchange(PyThreadState_Get()->cframe->current_frame, frame);
}

bool unlink_marker(PyObject *marker) {
  auto *object = reinterpret_cast<PyFrameObject *>(marker);
  Frame *frame = object->f_frame;
  set_top_frame(std::exchange(frame->previous, nullptr));
  Py_CLEAR(frame->frame_obj);
  if (Py_REFCNT(marker) == 1)
    return !frame->f_locals && !object->f_trace && frame->stacktop == frame->f_code->co_nlocalsplus;
  // It outlives the call, so it needs its caller as an object, like any finished frame.
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  object->f_back = PyThreadState_GetFrame(PyThreadState_Get());
  PyErr_Restore(type, value, traceback);
  return false;
}

const void *attention_flag() {
  static_assert(sizeof(_ceval_state::eval_breaker) == sizeof(int32_t));
  return &PyInterpreterState_Get()->ceval.eval_breaker;
}

bool attend() {
  PyThreadState *thread = PyThreadState_Get();
  if (Py_MakePendingCalls() < 0) // signal handlers too
    return false;
  yield_gil(thread);
  Ref error = Ref::steal(std::exchange(thread->async_exc, nullptr));
  if (!error)
    return true;
  yield_gil(thread);
  PyErr_SetNone(error.get());
  return false;
}

} // namespace sot::interpreter

#endif
