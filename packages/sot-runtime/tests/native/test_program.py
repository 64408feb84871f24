"""Program, Exit, boxing and polling, driven by small functions in LLVM IR."""

import ctypes
import dis
import gc
import signal
import sys
import threading
import traceback
import weakref

import llvmlite.binding as llvm
import numpy as np
import pytest

from sot_runtime._native import _frames, _machine
from sot_runtime._native._machine import Exit, Program

DECLARATIONS = """
declare void @Py_IncRef(ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @sot_array_unbox(ptr, i64, i64, i64)
declare ptr @sot_pack(i64, ptr, i64)
declare i64 @sot_poll(ptr)
declare ptr @sot_attention()
"""
DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQfd"]
FLOAT64 = np.dtype(float).num
C, F, ORDERED, ANY = range(4)


class Token:
    pass


def build(body, *, constants=(), n_slots=(0, 0), n_words=1, exits=()):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in (_machine.SYMBOLS | _frames.SYMBOLS).items():
        llvm.add_symbol(name, address)
    header = "define i64 @run(ptr %inputs, ptr %constants, ptr %slots, ptr %words)"
    module = llvm.parse_assembly(f"{DECLARATIONS}{header} {{\n{body}\n}}")
    target = llvm.Target.from_default_triple().create_target_machine(opt=0)
    engine = llvm.create_mcjit_compiler(module, target)
    return Program(engine.get_function_address("run"), constants, n_slots, n_words, exits, engine)


def cell(base, index):
    return f"%{base}.{index} = getelementptr i64, ptr %{base}, i64 {index}\n"


def set_words(*values):
    return "".join(
        f"{cell('words', i)}store i64 {value}, ptr %words.{i}\n" for i, value in enumerate(values)
    )


def unbox_input(ndim, layout, typenum=FLOAT64):
    return f"""%x = load ptr, ptr %inputs
        %array = call ptr @sot_array_unbox(ptr %x, i64 {typenum}, i64 {ndim}, i64 {layout})
        store ptr %array, ptr %slots
    """


def hold_input(slot):
    return f"""%held = load ptr, ptr %inputs
        call void @Py_IncRef(ptr %held)
        {cell("slots", slot)}store ptr %held, ptr %slots.{slot}
    """


def call_input(on_error):
    return f"""%callee = load ptr, ptr %inputs
        %result = call ptr @PyObject_CallNoArgs(ptr %callee)
        store ptr %result, ptr %words
        %failed = icmp eq ptr %result, null
        %status = select i1 %failed, i64 {on_error}, i64 -1
        ret i64 %status
    """


def bits_of(scalar):
    return int.from_bytes(scalar.tobytes().ljust(8, b"\0"), "little", signed=True)


@pytest.mark.parametrize(("is_list", "container"), [(0, tuple), (1, list)])
@pytest.mark.parametrize("source", ["inputs", "constants"])
def test_a_result_is_packed_from_inputs_or_constants(source, is_list, container):
    values = {"inputs": (Token(), 2), "constants": (Token(), "b")}
    program = build(
        f"""%result = call ptr @sot_pack(i64 {is_list}, ptr %{source}, i64 2)
        store ptr %result, ptr %words
        ret i64 -1""",
        constants=list(values["constants"]),
    )
    before = sys.getrefcount(values[source][0])
    assert program(*values["inputs"]) == container(values[source])
    after = sys.getrefcount(values[source][0])
    assert after == before


def test_an_exit_boxes_every_kind_of_leaf():
    x, constant = np.arange(6.0), Token()
    words = [1, -(2**63), bits_of(np.float64(2.5)), -3, x.ctypes.data + 8, 2, 16]
    leaves = [("input", 1), ("constant", 0), ("array", 0), ("array", 1), ("object", 2)]
    leaves += [("object", 3), ("bool", 0), ("int", 1), ("float", 2)]
    leaves += [("scalar", 3, np.dtype("i2").num), ("view", 0, 4, 1)]
    program = build(
        unbox_input(1, C) + hold_input(2) + set_words(*words) + "ret i64 1",
        constants=[constant],
        n_slots=(2, 2),
        n_words=len(words),
        exits=[[], leaves],
    )
    left = program(x, "second")
    assert (type(left), left.program, left.index, left.error) == (Exit, program, 1, None)
    *values, view = left.values
    expected = ["second", constant, x, None, x, None, True, -(2**63), 2.5, np.int16(-3)]
    assert [type(value) for value in values] == [type(value) for value in expected]
    assert all(got is want or got == want for got, want in zip(values, expected, strict=True))
    assert view.base is x
    assert view.tolist() == [1.0, 3.0]


@pytest.mark.parametrize("n_slots", [2, 5000], ids=["on the stack", "on the heap"])
@pytest.mark.parametrize("status", [0, 7], ids=["exit", "no such exit"])
def test_slots_are_released(n_slots, status):
    x = np.zeros(3)
    program = build(
        unbox_input(1, C) + hold_input(n_slots - 1) + f"ret i64 {status}",
        n_slots=(1, n_slots - 1),
        exits=[[("array", 0), ("object", n_slots - 1)]],
    )
    before = sys.getrefcount(x)
    for _ in range(3):
        if status == 0:
            assert [value is x for value in program(x).values] == [True, True]
        else:
            with pytest.raises(SystemError, match="exit 7"):
                program(x)
    assert sys.getrefcount(x) == before


def test_an_error_is_raised_or_handed_over_by_an_exit():
    def fail():
        raise KeyError("failed")

    with pytest.raises(KeyError, match="failed"):
        build(call_input(on_error=-2))(fail)
    program = build(call_input(on_error=0), exits=[[("input", 0)]])
    left = program(fail)
    assert left.values == [fail]
    assert [entry.name for entry in traceback.extract_tb(left.error.__traceback__)] == ["fail"]
    assert type(program({}.popitem).error) is KeyError  # set from C, so not yet an instance


def test_a_program_is_reentrant():
    program = build(hold_input(0) + call_input(on_error=-2), n_slots=(0, 1))

    def nest(depth):
        return [program(lambda: nest(depth - 1))] if depth else "core"

    assert nest(3) == [[["core"]]]


def test_cycles_through_programs_and_exits_are_collected():
    constant, kept = Token(), Token()
    code = build("ret i64 0")
    address = code.keep.get_function_address("run")
    kept.program = Program(address, [constant], (0, 0), 1, [[("constant", 0)]], kept)
    constant.exit = kept.program()
    assert kept.program.keep is kept
    probes = [weakref.ref(constant), weakref.ref(kept)]
    del constant, kept
    gc.collect()
    assert [probe() for probe in probes] == [None, None]


@pytest.mark.parametrize(
    "leaf",
    [
        ("input", -1),
        ("constant", 1),
        ("array", 1),
        ("object", 0),
        ("object", 2),
        ("int", 3),
        ("int", 0, 0),
        ("scalar", 0, np.dtype(complex).num),
        ("view", 1, 0, 1),
        ("view", 0, 1, 1),
        ("text", 0),
    ],
    ids=str,
)
def test_a_leaf_out_of_range_is_refused(leaf):
    Program(1, [None], (1, 1), 3, [[("view", 0, 0, 1), ("object", 1), ("int", 2)]], None)
    with pytest.raises(ValueError, match="is no leaf"):
        Program(1, [None], (1, 1), 3, [[leaf]], None)


def test_other_bad_input_is_refused():
    with pytest.raises(ValueError, match="address"):
        Program(0, [], (0, 0), 1, [], None)
    with pytest.raises(ValueError, match="not -1"):
        Program(1, [], (-1, 0), 1, [], None)
    with pytest.raises(TypeError, match="not iterable"):
        Program(1, [], (0, 0), 1, [3], None)
    program = build("ret i64 0", exits=[[("input", 1)]])
    with pytest.raises(TypeError, match="at least 2 inputs"):
        program(1)
    with pytest.raises(TypeError, match="keyword"):
        program(1, 2, x=3)


def unbox_scalar(value, kind):
    word = ctypes.c_int64(-1)
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_int64, ctypes.c_void_p)
    unbox = signature(_machine.SYMBOLS["sot_scalar_unbox"])
    return word.value if unbox(value, kind, ctypes.byref(word)) else None


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.char)
def test_numpy_scalars_round_trip_with_their_exact_type(dtype):
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int64, ctypes.c_int64)
    box = signature(_machine.SYMBOLS["sot_scalar_box"])
    for scalar in np.array([0, 1, -1, 100]).astype(dtype):
        assert unbox_scalar(scalar, dtype.num) == bits_of(scalar)
        boxed = box(dtype.num, bits_of(scalar))
        assert (type(boxed), boxed) == (dtype.type, scalar)
    kinds = [-3, -2, -1, *(other.num for other in DTYPES)]
    assert [kind for kind in kinds if unbox_scalar(scalar, kind) is not None] == [dtype.num]


def test_python_scalars_unbox_only_with_their_exact_type():
    class Integer(int):
        pass

    def unboxed(value):
        return [unbox_scalar(value, kind) for kind in (-1, -2, -3, FLOAT64)]

    assert unboxed(True) == [1, None, None, None]
    assert unboxed(-(2**63)) == [None, -(2**63), None, None]
    assert unboxed(-0.0) == [None, None, -(2**63), None]
    assert unboxed(2**63) == unboxed(Integer(1)) == unboxed("1") == [None] * 4


GRID = np.zeros((4, 6))
ARRAYS = {
    "C": (GRID, {C, ORDERED, ANY}),
    "F": (GRID.T, {F, ANY}),
    "both": (GRID[:1], {C, F, ORDERED, ANY}),
    "ordered": (GRID[::2, 1:], {ORDERED, ANY}),
    "neither": (GRID.T[::2], {ANY}),
    "other rank": (GRID[0], set()),
    "other dtype": (GRID.astype("f4"), set()),
    "swapped": (GRID.astype(">f8"), set()),
    "unaligned": (np.zeros(33, "u1")[1:].view("f8").reshape(2, 2), set()),
    "subclass": (np.ma.array(GRID), set()),
    "no array": ([[0.0]], set()),
}


@pytest.mark.parametrize(("value", "true_claims"), ARRAYS.values(), ids=ARRAYS)
def test_an_array_unboxes_only_if_every_claim_is_true(value, true_claims):
    def unboxes(layout):
        body = unbox_input(2, layout) + "ret i64 0"
        return build(body, n_slots=(1, 0), exits=[[("array", 0)]])(value).values[0] is value

    assert set(filter(unboxes, range(4))) == true_claims


def polled():
    return len("the line that polls")


def spinner(prologue=""):
    """Spins until the interpreter wants attention, polls, and gives [status, flag, next status]."""
    offset = next(i.offset for i in dis.get_instructions(polled) if i.opname == "CALL")
    flag = "load volatile i8, ptr %attention"
    return build(
        f"""{prologue}
          %attention = call ptr @sot_attention()
          br label %spin
        spin:
          %wanted = {flag}
          %quiet = icmp eq i8 %wanted, 0
          br i1 %quiet, label %spin, label %poll
        poll:
          %site = load ptr, ptr %constants
          %status = call i64 @sot_poll(ptr %site)
          %after = {flag}
          %flag = zext i8 %after to i64
          %again = call i64 @sot_poll(ptr %site)
          {set_words("%status", "%flag", "%again")}
          ret i64 0""",
        constants=[_frames.Site(polled.__code__, globals(), offset)],
        n_words=3,
        exits=[[("int", 0), ("int", 1), ("int", 2)]],
    )


needs_adapter = pytest.mark.skipif(not _frames.SUPPORTED, reason="no adapter for this Python")


def native_call(name, arguments, returns="i32"):
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return f"call {returns} inttoptr (i64 {address} to ptr)({arguments})"


@needs_adapter
def test_polling_runs_signal_handlers_at_the_site():
    program = spinner(native_call("PyErr_SetInterruptEx", f"i32 {signal.SIGINT:d}"))
    lines = []
    previous = signal.signal(signal.SIGINT, lambda _, frame: lines.append(frame.f_lineno))
    try:
        assert program().values == [1, 0, 0]
        assert lines == [polled.__code__.co_firstlineno + 1]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        left = program()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (left.values[0], type(left.error)) == (-1, KeyboardInterrupt)


@needs_adapter
def test_polling_lets_a_waiting_thread_run():
    def keep_asking():
        while not is_over:
            pass

    program, is_over, thread = spinner(), [], threading.Thread(target=keep_asking)
    thread.start()
    try:
        assert program().values[0] == 1
    finally:
        is_over.append(True)
        thread.join()


def raise_in(ident):
    arguments = f"i64 {ident}, ptr inttoptr (i64 {id(TimeoutError)} to ptr)"
    return spinner(native_call("PyThreadState_SetAsyncExc", arguments))()


@needs_adapter
def test_polling_delivers_an_asynchronous_exception():
    left = raise_in(threading.get_ident())
    assert (left.values, type(left.error)) == ([-1, 0, 0], TimeoutError)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="only the target thread is asked to poll")
def test_polling_leaves_another_threads_exception_to_it():
    def wait():
        try:
            parked.release()
            gate.acquire()
            len(caught)
        except TimeoutError as error:
            caught.append(error)

    gate, parked, caught = threading.Lock(), threading.Lock(), []
    gate.acquire()
    parked.acquire()
    thread = threading.Thread(target=wait)
    thread.start()
    parked.acquire()
    left = raise_in(thread.ident)
    gate.release()
    thread.join()
    assert (left.values[0], left.error, len(caught)) == (1, None, 1)
