"""What user code sees of rebuilt frames, and what rebuilding refuses."""

import ctypes
import dis
import gc
import subprocess
import sys
import threading
import traceback
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import CellType

import pytest

from sot_runtime._native import _frames
from sot_runtime._native._frames import NULL, Site, call_under, resume

pytestmark = pytest.mark.skipif(not _frames.SUPPORTED, reason="no adapter for this Python")

HIDDEN = {"__sot_hidden__": True, "resume": resume}
exec(
    """
def hidden(callee, *args):
    return callee(*args)

def catch_and_throw(callee, frames):
    try:
        callee()
    except Exception as caught:
        error = caught
    return resume(frames, error)
""",
    HIDDEN,
)
hidden = HIDDEN["hidden"]


class Token:
    pass


def outer(callback, value):
    return [value, callback(value)]


def inner(callback, value):
    return callback(value)


def plus_one(value):
    return value + 1


def offset_of(function, opname):
    return next(i.offset for i in dis.get_instructions(function) if i.opname == opname)


def at_start(function, *slots):
    return (function.__code__, function.__globals__, list(slots), 0, 0, False)


def in_call(function, *slots, discard=False):
    call = offset_of(function, "CALL")
    after = min(i.offset for i in dis.get_instructions(function) if i.offset > call)
    return (function.__code__, function.__globals__, list(slots), call, after, discard)


def two_frames(callback, value):
    return [in_call(outer, None, value, value), at_start(inner, callback, value)]


def site_in(function):
    return Site(function.__code__, function.__globals__, offset_of(function, "CALL"))


def names_from(frame, count):
    return [f.f_code.co_name for f, _ in traceback.walk_stack(frame)][:count]


def callers(_=None):
    return names_from(sys._getframe(1), 3)


def caller(_=None):
    return sys._getframe(1)


def fail(_=None):
    raise KeyError("failed")


def body_line(function):
    return function.__code__.co_firstlineno + 1


def test_resumed_frames_sit_on_the_visible_caller():
    result = hidden(hidden, resume, two_frames(callers, 5))
    assert result == [5, ["inner", "outer", "test_resumed_frames_sit_on_the_visible_caller"]]


def test_hidden_frames_are_linked_again_afterwards():
    scope = {"__sot_hidden__": True, "sys": sys}
    exec("def driver(f, *args):\n f(*args)\n return sys._getframe().f_code.co_name", scope)
    assert scope["driver"](resume, two_frames(str, 1)) == "driver"
    assert scope["driver"](call_under, two_frames(str, 1), str, (), {}) == "driver"
    assert scope["driver"](site_in(outer).call, str) == "driver"


def test_a_discarded_result_leaves_the_callers_own_value():
    frames = [in_call(outer, None, 1, 1, "instance", discard=True), at_start(plus_one, 1)]
    assert resume(frames) == [1, "instance"]


def test_a_traceback_names_each_frame_once():
    with pytest.raises(KeyError) as raised:
        resume(two_frames(fail, 5))
    entries = traceback.extract_tb(raised.tb)[1:]
    assert [(e.name, e.lineno) for e in entries] == [
        (f.__name__, body_line(f)) for f in (outer, inner, fail)
    ]


def test_a_thrown_error_keeps_its_own_frames_and_loses_hidden_ones():
    frames = [in_call(outer, None, 1, 1), in_call(inner, None, 1)]
    with pytest.raises(KeyError) as raised:
        HIDDEN["catch_and_throw"](fail, frames)
    names = [entry.name for entry in traceback.extract_tb(raised.tb)]
    assert names[1:] == ["catch_and_throw", "outer", "inner", "fail"]
    assert raised.value.__context__ is None


def test_a_resumed_frame_holds_the_only_reference():
    def drop(value, probe):
        del value
        return probe()

    frames = [at_start(drop, Token())]
    frames[0][2].append(weakref.ref(frames[0][2][0]))
    assert resume(frames) is None
    assert frames[0][2] == []


def test_call_under_shows_real_locals():
    frames = [in_call(outer, NULL, "outer value"), in_call(inner, NULL, 20)]
    assert hidden(call_under, frames, locals, (), {}) == {"value": 20}
    assert call_under(frames, eval, ("plus_one(value)",), {}) == 21
    assert call_under(frames, lambda: sys._getframe(2).f_locals, (), {}) == {"value": "outer value"}
    assert call_under(frames, dict, ([(1, 2)],), {"a": 3}) == {1: 2, "a": 3}
    assert frames[1][2] == [NULL, 20]


def test_call_under_supports_super_without_arguments():
    class Child(Token):
        def method(self):
            return super().method(lambda: self)

    child = Child()
    proxy = call_under([in_call(Child.method, CellType(child), CellType(Child))], super, (), {})
    assert (proxy.__self__, proxy.__thisclass__) == (child, Child)


def test_call_under_accepts_a_generators_frame():
    def generator(value):
        yield str(value)

    assert call_under([in_call(generator, 3)], locals, (), {}) == {"value": 3}


@pytest.mark.parametrize(
    "keep",
    [
        lambda frames: hidden(resume, frames)[1],
        lambda frames: hidden(call_under, frames, caller, (), {}),
    ],
    ids=["resume", "call_under"],
)
def test_a_kept_frame_stays_whole(keep):
    token = Token()
    frame = keep(two_frames(caller, token))
    resume(two_frames(str, 0))  # reuses the memory that the frames were in
    gc.collect()
    assert names_from(frame, 3) == ["inner", "outer", "<lambda>"]
    assert frame.f_locals["value"] is frame.f_back.f_locals["value"] is token
    assert frame.f_back.f_lineno == body_line(outer)
    frame.clear()
    assert frame.f_locals == {}


@pytest.mark.parametrize("callback", [id, caller, fail])
def test_nothing_leaks(callback):
    token, site = Token(), site_in(outer)
    watched = (token, outer.__code__, inner.__code__, callback, globals())

    def exercise():
        for run in (
            lambda: resume(two_frames(callback, token)),
            lambda: resume(two_frames(callback, token), KeyError(token)),
            lambda: resume([at_start(inner, token)]),
            lambda: call_under(two_frames(None, token), callback, (token,), {}),
            lambda: site.call(callback, token),
            lambda: site_in(inner).call(callback, token),
        ):
            try:  # noqa: SIM105
                run()
            except (KeyError, ValueError):
                pass

    def measure(repeats):
        for _ in range(repeats):
            exercise()
        gc.collect()
        return [sys.getrefcount(item) for item in watched], sys.getallocatedblocks()

    counts, blocks = measure(20)
    counts_after, blocks_after = measure(500)
    assert counts_after == counts
    assert blocks_after - blocks < 100


def with_cell(value):
    return lambda: value


def guarded(items):
    for item in items:
        try:
            return str(item)
        finally:
            pass


def suspends():
    yield


def changed(frame, index, value):
    return (*frame[:index], value, *frame[index + 1 :])


ADD = offset_of(plus_one, "BINARY_OP")
MALFORMED = {
    "too few slots": ([at_start(inner, 1)], "2 locals"),
    "past co_stacksize": ([at_start(inner, *[1] * 50)], "50 slots"),
    "too deep here": ([at_start(plus_one, 1, 2)], "0 stack entries"),
    "too shallow here": ([changed(at_start(plus_one, 1, 1), 3, ADD)], "2 stack entries"),
    "NULL operand": ([changed(at_start(plus_one, 1, NULL, 1), 3, ADD)], "cannot be NULL"),
    "odd offset": ([changed(at_start(plus_one, 1), 3, 3)], "offset 3"),
    "negative offset": ([changed(at_start(plus_one, 1), 3, -2)], "offset -2"),
    "huge offset": ([changed(at_start(plus_one, 1), 3, 1 << 80)], "no instruction"),
    "offset in a cache": ([changed(at_start(plus_one, 1), 3, ADD + 2)], "no instruction"),
    "offset no int": ([changed(at_start(plus_one, 1), 3, None)], "must be an int"),
    "no cell": ([at_start(with_cell, 1)], "'value' in with_cell must hold a cell"),
    "no free cell": ([at_start(with_cell(1), NULL)], "must hold a cell"),
    "generator": ([at_start(suspends)], "generator"),
    "module": ([changed(at_start(plus_one), 0, compile("1", "", "exec"))], "of a function"),
    "no frames": ([], "1 to 512"),
    "too many frames": ([at_start(plus_one, 1)] * 100_000, "1 to 512"),
    "short tuple": ([(plus_one.__code__, {})], "is a tuple"),
    "slots no list": ([changed(at_start(plus_one), 2, (1,))], "not code, dict and tuple"),
    "caller too shallow": ([in_call(outer, 1, 1), at_start(plus_one, 1)], "2 stack entries"),
    "bad next offset": ([changed(in_call(inner, 1, 1), 4, 999), at_start(plus_one, 1)], "999"),
}


@pytest.mark.parametrize(("frames", "message"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_frame_is_refused(frames, message):
    with pytest.raises(ValueError, match=message):
        resume(frames)


def test_a_throw_needs_what_its_handler_keeps():
    with pytest.raises(ValueError, match=r"handler .* needs [12] stack entries"):
        resume([in_call(guarded, [], 1)], KeyError())
    with pytest.raises(TypeError, match="must be an exception"):
        resume([at_start(plus_one, 1)], KeyError)


def test_nothing_runs_or_changes_if_any_frame_is_malformed():
    log = []
    frames = [in_call(outer, 1), at_start(inner, log.append, 1)]
    with pytest.raises(ValueError, match="outer"):
        resume(frames)
    with pytest.raises(ValueError, match="outer"):
        call_under(frames, log.append, (1,), {})
    assert (log, frames[1][2]) == ([], [log.append, 1])


def test_rebuilt_frames_count_towards_the_recursion_limit():
    def deep(callback):
        return resume([in_call(inner, 0, 0) for _ in range(400)] + [at_start(inner, callback, id)])

    assert deep(lambda _: len(traceback.extract_stack())) > 400
    with pytest.raises(RecursionError):
        deep(lambda _: deep(lambda _: deep(id)))
    assert deep(lambda _: "again") == "again"


def test_a_profiler_sees_a_call_for_every_return():
    events = []
    frames = two_frames(abs, 1)
    sys.setprofile(lambda frame, event, _: events.append((event, frame.f_code.co_name)))
    try:
        resume(frames)
    finally:
        sys.setprofile(None)
    assert [event for event in events if not event[0].startswith("c_")] == [
        ("call", "inner"),
        ("return", "inner"),
        ("call", "outer"),
        ("return", "outer"),
    ]


def test_threads_and_finalizers_may_run_while_the_hook_is_armed():
    def starry(value, *rest, **named):
        return value + 1

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            finalized.append((starry(1), resume([at_start(starry, 2, (), {})])))
            threading.Event().wait(1e-5)

    def work(start):
        results = []
        for value in range(start, start + 200):
            frames = [at_start(starry, value, (), {})]
            padding = [{} for _ in range(100)]  # drains the free list, so binding must allocate
            gc.set_threshold(2 + value % 7)
            Garbage()
            results.append(resume(frames) + len(padding) - 100)
        return results

    finalized, thresholds = [], gc.get_threshold()
    gc.freeze()
    try:
        with ThreadPoolExecutor(4) as pool:
            results = [value for part in pool.map(work, range(0, 800, 200)) for value in part]
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
    assert results == list(range(1, 801))
    assert set(finalized) == {(2, 3)}
    api = ctypes.PyDLL(None)
    api.PyInterpreterState_Get.restype = ctypes.c_void_p
    api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    hook = api._PyInterpreterState_GetEvalFrameFunc(ctypes.c_void_p(api.PyInterpreterState_Get()))
    assert hook == ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value


def test_a_daemon_thread_may_be_inside_a_rebuilt_frame_at_exit():
    script = """
import threading, time
from sot_runtime._native._frames import Site, call_under

def spin(started):
    started.set()
    while True:
        time.sleep(0.001)

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)

site, started = Site(spin.__code__, {}, 0), threading.Event()
frames = [(spin.__code__, {}, [[]], 0, 0, False)]
arguments = (frames, site.call, (spin, started), {})
threading.Thread(target=call_under, args=arguments, daemon=True).start()
started.wait()
time.slow = Slow()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_site_names_the_users_line_in_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hidden(site_in(outer).call, warnings.warn, "here")
        site_in(inner).call(warnings.warn, "there", category=RuntimeWarning)
    assert [(w.filename, w.lineno, w.category) for w in caught] == [
        (__file__, body_line(outer), UserWarning),
        (__file__, body_line(inner), RuntimeWarning),
    ]


def test_a_site_is_reentrant():
    site = site_in(outer)
    assert hidden(site.call, site.call, callers) == ["outer", "outer", "test_a_site_is_reentrant"]


def test_a_sites_frame_has_no_locals_and_can_be_kept():
    site = Site(with_cell(1).__code__, globals(), 0)
    site.call(exec, "leftover = 1")
    assert site.call(locals) == {}
    site.call(lambda: sys._getframe(1).clear())
    first, second = hidden(site.call, caller), site.call(caller)
    del site
    gc.collect()
    assert first is not second
    assert first.f_back is second.f_back is sys._getframe()
    assert first.f_locals == {}


def test_a_site_in_its_own_globals_is_collected():
    scope = {"token": Token()}
    scope["site"] = Site(outer.__code__, scope, 0)
    scope["site"].call(int)
    probe = weakref.ref(scope["token"])
    del scope
    gc.collect()
    assert probe() is None


def test_a_site_refuses_bad_input():
    with pytest.raises(ValueError, match="no instruction at offset 1000"):
        Site(outer.__code__, {}, 1000)
    with pytest.raises(TypeError, match="must be code"):
        Site(outer, {}, 0)
    with pytest.raises(TypeError, match="something to call"):
        site_in(outer).call()


def test_native_code_calls_functions_and_methods_at_a_site():
    py = ctypes.py_object
    signature = ctypes.PYFUNCTYPE(py, py, py, ctypes.c_void_p, ctypes.c_size_t, py)
    call = signature(_frames.SYMBOLS["sot_call_at"])
    call_method = signature(_frames.SYMBOLS["sot_call_method_at"])
    site = site_in(outer)
    assert call(site, int, (py * 2)("ff", 16), 1, ("base",)) == 255
    assert call(site, caller, None, 0, ()).f_lineno == body_line(outer)
    assert call_method(site, "split", (py * 3)("a b c", " ", 1), 2, ("maxsplit",)) == ["a", "b c"]
    with pytest.raises(AttributeError, match="absent"):
        call_method(site, "absent", (py * 1)(1), 1, ())
