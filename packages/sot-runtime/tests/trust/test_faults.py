"""A fault anywhere in the compiler, or a want of memory, never changes what a program does."""

import itertools
import os
import sys

import numpy as np
import pytest
from processes import output_of

import sot_runtime as sot
from sot_runtime._execute import compiler, driver
from sot_runtime._lower import late

COMPILING = driver.Driver._compile.__code__, late.CompiledLate._try_to_compile.__code__


def eventful(x, log, generator):
    log.append("entered")
    x += generator.random()
    for i in range(len(x) // 2000):
        x[i] = np.sin(x).sum()
        log.append(i)
    os.getpid()
    try:
        x[::2] *= 2
        log.append(x[len(x)])
    except IndexError:
        log.append("caught")
    return x @ x


def observe(function):
    x, log, generator = np.ones(5000), [], np.random.default_rng(0)
    return function(x, log, generator), x.tobytes(), log, generator.random()


def failing_at(number, error, call):
    """Make the call, and raise in that function call of the compiler's. Gives where, if it came."""
    calls, depth, places = itertools.count(), 0, []

    def watch(frame, event, _):
        nonlocal depth
        if frame.f_code in COMPILING:
            depth += {"call": 1, "return": -1}.get(event, 0)
        elif event == "call" and depth and is_ours(frame) and next(calls) >= number:
            places.append(frame.f_globals["__name__"])
            raise error  # which also ends the profiling

    sys.setprofile(watch)
    try:
        return call(), places
    finally:
        sys.setprofile(None)


def is_ours(frame):
    """An error in a generator may come as it is being freed, when nothing can catch it."""
    name, is_generator = frame.f_globals.get("__name__", ""), frame.f_code.co_flags & 0x20
    return name.startswith("sot_") and not is_generator


@pytest.mark.parametrize(
    ("stride", "errors"),
    [
        (307, [AssertionError, MemoryError, RecursionError]),
        pytest.param(
            11,
            [AssertionError, MemoryError, RecursionError, KeyError, TypeError, ValueError, OSError],
            marks=[pytest.mark.slow, pytest.mark.soak],
        ),
    ],
)
def test_an_error_at_any_point_of_compiling_gives_the_plain_result(stride, errors, monkeypatch):
    expected, stages = observe(eventful), set()
    assert observe(sot.jit(eventful)) == expected
    monkeypatch.setattr(compiler, "strict", False)
    for number, error in zip(itertools.count(0, stride), itertools.cycle(errors)):
        f = sot.jit(eventful)
        seen, places = failing_at(number, error, lambda f=f: observe(f))
        assert seen == expected, (number, error, places)
        if not places:
            break
        stages.update(places[0].split(".")[:3])
        if number % (4 * stride) == 0:  # and nothing half made is left for the next call
            assert observe(f) == expected and f._driver.cache.tree.chain_count, (
                number,
                error,
                places,
            )
    assert {"_translate", "sot_infermeta", "_passes", "host", "kernels"} <= stages


SHORT_OF_MEMORY = """
    import resource, sys
    import numpy as np, sot_runtime as sot
    from sot_runtime._execute import compiler

    compiler.strict = True

    def arguments(n):
        x = np.arange(n) % 7.0
        return x, np.random.default_rng(0), x.astype(int), x.reshape(-1, 100)

    def leave_room(size):
        with open("/proc/self/statm") as status:
            used = int(status.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + size, resource.RLIM_INFINITY))

    def outcome(function, arguments, room):
        log = []
        leave_room(room)
        try:
            return type(function(log, *arguments)).__name__, log
        except MemoryError:
            return "MemoryError", log
        finally:
            leave_room(2**50)

    large = arguments(12_000_000)
    for line in sys.argv[1:]:
        exec(f'''def f(log, x, g, i, m):
            log.append("entered")
            try: return {line}
            finally: log.append("left")''')
        compiled = sot.jit(f, fullgraph=True)
        for size in 11_000, 12_000:
            compiled([], *arguments(size))
        print(line, *outcome(compiled, large, 2**25), sot.stats(compiled).compiles)
        assert np.array_equal(compiled([], *arguments(13_000)), f([], *arguments(13_000)))
"""
ALLOCATIONS = (
    *("x * 2 + 1", "np.zeros(len(x))", "np.sort(x)", "np.argsort(x)", "x.cumsum()", "x[i]"),
    *("x[x > 0]", "np.concatenate([x, x])", "g.normal(size=len(x))", "m.T.reshape(-1)"),
    *("np.repeat(x, i)", "m @ m[:100]", "np.fft.rfft(m)", "np.nonzero(x)[0]", "np.median(x)"),
    *("np.searchsorted(x, x)", "np.convolve(x, x[:5])", "np.bincount(i * len(x) // 6)"),
)


@pytest.mark.skipif(sys.platform != "linux", reason="reads its size from /proc")
@pytest.mark.unsanitized
def test_a_failed_allocation_is_a_memory_error_that_meets_the_handlers():
    lines = output_of(SHORT_OF_MEMORY, *ALLOCATIONS, SOT_NUM_THREADS="2").splitlines()
    assert lines == [f"{each} MemoryError ['entered', 'left'] 1" for each in ALLOCATIONS]


@pytest.mark.parametrize("size", [2**45, 2**61, 2**63 - 1])
def test_an_impossible_size_raises_numpys_own_error(size):
    def f(n, x):
        return np.ones((n, 2)) * x

    compiled = sot.jit(f, fullgraph=True)
    for n in (20, 30):
        compiled(n, 1.5)
    with pytest.raises((MemoryError, ValueError)) as expected:
        f(size, 1.5)
    with pytest.raises(expected.type) as caught:
        compiled(size, 1.5)
    assert str(caught.value) == str(expected.value)
