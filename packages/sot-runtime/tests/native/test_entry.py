"""JitFunction and Cache: from a call to a program, to the driver, or to the plain function."""

import copy
import ctypes
import gc
import inspect
import pickle
import subprocess
import sys
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from sot_guards import (
    DummyGuardNode,
    GuardTree,
    LambdaGuard,
    LegacyGuardNode,
    LocalVarExprNode,
    TypeMatchGuard,
)
from sot_runtime._native import _frames
from sot_runtime._native._frames import MISS, RUN_PLAIN, Cache, JitFunction
from sot_runtime._native._machine import Program

pytestmark = pytest.mark.skipif(not _frames.SUPPORTED, reason="no adapter for this Python")


class Token:
    pass


class Driver:
    def __init__(self, miss=lambda slots: ("miss", slots), leave=None):
        self.miss, self.leave = miss, leave


def add_version(cache, program, outputs=(0,), guard=None):
    check = LegacyGuardNode(guard, LocalVarExprNode("x", 0)) if guard else DummyGuardNode(True)
    cache.add(program, [check], [LocalVarExprNode(f"v{i}", i) for i in outputs])


def wrap(function, driver=None):
    cache = Cache(GuardTree())
    return JitFunction(function, cache, driver or Driver()), cache


def plain(x, y=2):
    """Stands for the user's function."""
    return "plain", x, y


def compiled(*inputs):
    return "compiled", *inputs


ENTRY = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)(lambda *_: 0)
EXITING = Program(ctypes.cast(ENTRY, ctypes.c_void_p).value, [], (0, 0), 1, [[("input", 0)]], ENTRY)


def test_guards_choose_the_program_or_the_driver():
    function, cache = wrap(plain)
    add_version(cache, compiled, outputs=(1, 0), guard=TypeMatchGuard(int))
    add_version(cache, None, outputs=(), guard=TypeMatchGuard(str))
    assert function(1, 5) == ("compiled", 5, 1)
    assert function(1.5) == ("miss", [1.5, 2])
    assert function("a", y=3) == ("plain", "a", 3)
    cache.closed = True
    assert function(1.5) == ("plain", 1.5, 2)
    assert function(1) == ("compiled", 2, 1)
    assert (function._calls, function._fallbacks) == (5, 2)


def test_an_exit_goes_to_the_driver():
    function, cache = wrap(plain, Driver(leave=lambda left: (left.program, left.values)))
    add_version(cache, EXITING)
    assert function(7) == (EXITING, [7])


def test_the_driver_may_ask_for_the_plain_function():
    def spoil(slots):
        slots.clear()
        return RUN_PLAIN

    function, cache = wrap(plain, Driver(miss=spoil, leave=lambda left: RUN_PLAIN))
    add_version(cache, EXITING, guard=TypeMatchGuard(int))
    assert [function(1, y=3), function("a")] == [("plain", 1, 3), ("plain", "a", 2)]
    assert function._fallbacks == 2


def test_a_warm_call_runs_no_python():
    function, cache = wrap(plain)
    add_version(cache, divmod, outputs=(0, 1), guard=TypeMatchGuard(int))
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        results = [function(7, 4), function(7), function(y=3, x=7)]
    finally:
        sys.setprofile(None)
    assert results == [(1, 3), (3, 1), (2, 1)]
    assert "call" not in events


MANY = ", ".join(f"p{i}={i}" for i in range(40))
SIGNATURES = ["", "a", "a, b=2, c=3", "a, /, b, *, c=3", "a, *rest", "a=1, **named", MANY]
SIGNATURES += ["a, /, b=2, *rest, c, d=4, **named"]
KEYWORDS = [{}, {"a": 7}, {"b": 8}, {"c": 9, "b": 8}, {"c": 9, "z": 0}, {"p30": 0}]


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda text: text[:40])
def test_arguments_bind_as_cpython_binds_them(signature):
    def attempt(callee, args, kwargs):
        try:
            return callee(*args, **kwargs)
        except TypeError as error:
            return str(error)

    original = eval(f"lambda {signature}: list(locals().values())")
    function, _ = wrap(original, Driver(miss=lambda slots: slots))
    for count in range(5):
        for kwargs in KEYWORDS:
            args = range(10, 10 + count)
            assert attempt(function, args, kwargs) == attempt(original, args, kwargs)
    assert function._fallbacks == 0


def test_a_captured_parameter_arrives_as_its_value():
    function, _ = wrap(lambda x, *, y=1: lambda: x + y)
    assert function(x=5) == ("miss", [5, 1])


def test_later_changes_to_the_function_are_seen():
    def original(x, y=2):
        return "old"

    function, cache = wrap(original)
    add_version(cache, compiled, outputs=(0, 1))
    original.__defaults__ = (8, 9)
    assert function() == ("compiled", 8, 9)
    original.__code__ = (lambda z: "new").__code__
    assert function(1) == "new"


def test_it_runs_plain_when_told_to_or_when_traced():
    function, _ = wrap(plain)
    outer = sys.gettrace()
    sys.settrace(lambda *_: None)
    try:
        traced = function(1)
    finally:
        sys.settrace(outer)
    function._plain = True
    assert traced == function(1) == ("plain", 1, 2)
    assert function._calls == 2


def test_deep_calls_run_plain_on_their_own_thread_only():
    def descend(n):
        if n == 30:
            with ThreadPoolExecutor(1) as pool:
                return [pool.submit(other, 0).result()]
        return ["plain", *function(n + 1)]

    function, cache = wrap(descend)
    add_version(cache, lambda n: ["compiled", *function(n + 1)])
    other, _ = wrap(plain)
    expected = ["compiled"] * 24 + ["plain"] * 6 + [("miss", [0, 2])]
    assert function(0) == function(0) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep to one C stack")
def test_recursion_goes_as_deep_as_in_plain_python():
    script = """
import sys, threading
from sot_guards import GuardTree
from sot_runtime._native._frames import Cache, JitFunction

def count(n):
    return 1 + count(n - 1) if n else 0

cache = Cache(GuardTree())
cache.closed = True
count = JitFunction(count, cache, None)
sys.setrecursionlimit(110_000)
print(count(100_000))
try:
    count(-1)
except RecursionError:
    print("stopped")
threading.stack_size(256 * 1024)
threading.Thread(target=lambda: print(count(20_000))).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["100000", "stopped", "20000"], "")


def test_hidden_frames_leave_no_trace():
    def fail(*_):
        raise KeyError(sys._getframe(1).f_code.co_name)

    def visible(_):
        return hidden(fail)

    hidden = eval("lambda callee, *args: callee(*args)", {"__sot_hidden__": True})
    miss = eval("lambda slots: hidden(slots[0], 0)", {"__sot_hidden__": True, "hidden": hidden})
    with pytest.raises(KeyError) as raised:
        wrap(plain, Driver(miss=miss))[0](visible)
    here = "test_hidden_frames_leave_no_trace"
    assert [entry.name for entry in traceback.extract_tb(raised.tb)] == [here, "visible", "fail"]

    function, cache = wrap(fail)
    function._plain = True
    add_version(cache, fail)
    for callee in (function, cache.run):
        with pytest.raises(KeyError, match=here):
            hidden(callee, [1])


def test_an_interrupt_in_a_guard_passes_through():
    def interrupt(_):
        raise KeyboardInterrupt

    function, cache = wrap(plain)
    add_version(cache, compiled, guard=LambdaGuard(interrupt))
    with pytest.raises(KeyboardInterrupt):
        function(1)


def at_top_level(x):
    return x


at_top_level = wrap(at_top_level)[0]


def test_it_passes_for_a_function():
    function, _ = wrap(plain)

    class Owner:
        method = function
        shared = classmethod(function)

    owner = Owner()
    bound = owner.method
    assert owner.method(5) == bound(5) == ("miss", [owner, 5])
    assert Owner.method is function
    assert owner.shared() == ("miss", [Owner, 2])
    assert (function.__name__, function.__doc__) == ("plain", plain.__doc__)
    assert inspect.signature(function) == inspect.signature(plain)
    assert repr(function).startswith("<jit function plain at ")
    function.note = 1
    assert vars(function)["note"] == 1
    assert pickle.loads(pickle.dumps(at_top_level)) is at_top_level
    assert copy.copy(function) is copy.deepcopy(function) is function
    assert function._function is plain
    with pytest.raises(AttributeError):
        function._driver = None


def test_cycles_are_collected():
    def make():
        def recursive(x):
            return function(x)

        function, cache = wrap(recursive)
        function._driver.owner = function.itself = function
        add_version(cache, function, guard=LambdaGuard(function))
        return weakref.ref(function)

    probe = make()
    gc.collect()
    assert probe() is None


def test_no_path_leaks_its_arguments():
    token = Token()
    function, cache = wrap(lambda x, y=token: 1 // 0, Driver(leave=lambda left: RUN_PLAIN))
    add_version(cache, compiled, outputs=(1,), guard=TypeMatchGuard(int))
    add_version(cache, EXITING, outputs=(1,), guard=TypeMatchGuard(str))
    add_version(cache, None, outputs=(1,), guard=TypeMatchGuard(bytes))
    add_version(cache, abs, outputs=(1,), guard=TypeMatchGuard(float))

    def counts():
        for x in (1, "a", b"a", 1.5, None):
            for args, kwargs in [((), {}), ((token,), {}), ((), {"y": token}), ((), {"z": token})]:
                try:  # noqa: SIM105
                    function(x, *args, **kwargs)
                except (TypeError, ZeroDivisionError):
                    pass
        gc.collect()
        return [sys.getrefcount(item) for item in (token, RUN_PLAIN, MISS, EXITING, function)]

    assert counts() == counts()


def test_threads_share_a_function_while_versions_are_added():
    function, cache = wrap(plain, Driver(miss=lambda slots: compiled(*slots)))

    def work(start):
        add_version(cache, compiled, outputs=(0, 1), guard=LambdaGuard(lambda x: x % 8 == start))
        return all(function(i, y=start) == ("compiled", i, start) for i in range(3000))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert function._calls == 12_000


def test_cache_run_empties_the_slots_only_for_a_program():
    cache = Cache(GuardTree())
    add_version(cache, lambda probe: probe(), outputs=(1,), guard=TypeMatchGuard(Token))
    add_version(cache, None, guard=TypeMatchGuard(int))
    slots = [Token()]
    slots.append(weakref.ref(slots[0]))
    assert (cache.run(slots), slots) == (None, [])
    for value, answer in [(1, RUN_PLAIN), ("a", MISS)]:
        slots = [value]
        assert (cache.run(slots), slots) == (answer, [value])
    cache.closed = True
    assert cache.run(slots) is RUN_PLAIN


def test_a_program_may_take_many_inputs():
    cache = Cache(GuardTree())
    add_version(cache, compiled, outputs=range(1000))
    assert cache.run(list(range(1000))) == ("compiled", *range(1000))


def test_bad_input_is_named():
    cache = Cache(GuardTree())
    for mistake, message in [
        (lambda: Cache(None), "GuardTree"),
        (lambda: cache.add(3, [], []), "callable or None"),
        (lambda: cache.run(()), "must be a list"),
        (lambda: JitFunction(len, cache, None), "must be function"),
        (lambda: JitFunction(plain, None, None), "must be a Cache"),
    ]:
        with pytest.raises(TypeError, match=message):
            mistake()


def test_a_chain_that_is_refused_leaves_no_program_for_the_next():
    cache = Cache(GuardTree())
    with pytest.raises(ValueError, match="cannot be empty"):
        cache.add(plain, [], [LocalVarExprNode("x", 0)])
    add_version(cache, compiled)
    assert cache.run([1]) == ("compiled", 1)
