"""Threads, forks, finalisers and the end of the interpreter, all at the worst moment."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import output_of

import sot_runtime as sot


def mixed(x, i):
    y = np.sqrt(x * x + 1)
    try:
        return y[i] + y[::2].sum()
    except IndexError:
        return id(i) and y.cumsum()[-1]


def test_many_threads_compile_and_call_one_function():
    kinds = [np.arange(9000).astype(dtype) % 90 for dtype in ("f8", "f4", "i8", "i2")]
    f, count = sot.jit(mixed), 8
    barrier, interval = threading.Barrier(count), sys.getswitchinterval()

    def work(number):
        barrier.wait()
        calls = [(kinds[(number + turn) % 4], turn * 400) for turn in range(40)]
        return [repr(f(*call)) for call in calls] == [repr(mixed(*call)) for call in calls]

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(count) as pool:
            assert all(pool.map(work, range(count)))
    finally:
        sys.setswitchinterval(interval)
    starts = [version for version in f._driver.journal.versions if not version.continues]
    assert len(starts) == len(kinds) and sot.stats(f).calls == 40 * count


def test_a_callback_may_call_the_function_that_is_running():
    def divide(x):
        return (1 / x).sum()

    f, seen = sot.jit(divide), []

    def on_error(*_):
        seen.append(f(np.full(6000, 2, np.float32)))

    with np.errstate(all="call", call=on_error):
        assert f(np.zeros(6000)) == f(np.zeros(6000)) == np.inf
    assert seen == [3000, 3000] and sot.stats(f).compiles == 2


def test_a_finaliser_may_call_the_function_that_drops_its_object():
    class Token:
        def __del__(self):
            seen.append(f(np.ones(6000, np.int32), []))

    @sot.jit
    def f(x, tokens):
        y = x * 2
        tokens.clear()
        return (y + x).sum()

    seen = []
    assert [f(np.ones(6000), [Token()]) for _ in range(2)] == seen == [18000, 18000]
    assert not sot.stats(f).fallbacks


def test_a_finaliser_may_call_a_function_that_is_garbage_too():
    program = """
        import gc, warnings
        import numpy as np, sot_runtime as sot

        class Holder:
            def __del__(self):
                sot.jit(lambda: 0)()  # loading code unloads what is dead
                with warnings.catch_warnings(record=True) as caught:
                    print(self.f(np.ones(5000)), self.f(np.zeros(10_000)[::2]), len(caught))

        def make():
            f = sot.jit(lambda x: (1 / x).max(), fullgraph=True)
            f(np.ones(5000))
            holder = Holder()
            holder.f, holder.cycle = f, holder

        gc.disable()
        make()
        gc.collect()
    """
    assert output_of(program) == "1.0 inf 1\n"


def test_a_finaliser_may_compile_amid_a_kernels_compiling_while_another_thread_waits():
    program = """
        import threading
        import numpy as np, sot_runtime as sot
        from sot_runtime._execute import driver
        from sot_runtime._lower import llvm

        other = threading.Thread(target=lambda: print(sot.jit(lambda x: x + 1)(1)))
        is_waiting, real_run, real_load = threading.Event(), driver.Driver._run, llvm.Loader.load

        def run(*args):
            if threading.current_thread() is other:
                is_waiting.set()
            return real_run(*args)

        def load(self, code, imports, names):
            if names != ["host"] and other.ident is None:  # as a collection could do here
                other.start()
                is_waiting.wait()
                other.join(0.2)
                print(sot.jit(lambda x: x * 5)(1))
            return real_load(self, code, imports, names)

        driver.Driver._run, llvm.Loader.load = run, load
        sot.jit(lambda x: x * 2)(np.ones(5000))
        other.join()
    """
    assert output_of(program) == "5\n2\n"


def test_a_fork_while_other_threads_compile_and_drop_functions():
    program = """
        import gc, itertools, os, threading
        import numpy as np, sot_runtime as sot

        def total(n):
            return sot.jit(eval(f"lambda x: (x * {n}).sum()"), fullgraph=True)(np.ones(10**5))

        def churn():
            for n in itertools.count():
                assert total(n) == n * 10**5
                gc.collect(0)
                has_turned.set()

        has_turned = threading.Event()
        threading.Thread(target=churn, daemon=True).start()
        for n in range(8):
            has_turned.wait()
            has_turned.clear()
            if os.fork() == 0:
                os._exit(total(-n) != -n * 10**5 or not gc.isenabled())
            print(os.wait()[1], end="")
    """
    assert output_of(program) == "0" * 8


def test_a_fork_while_borrowed_threads_meet_float_errors():
    program = """
        import os, threading, warnings
        import numpy as np, sot_runtime as sot
        from sot_runtime._native import _machine

        warnings.simplefilter("ignore")
        _machine.always_borrow()
        f, x, has_run = sot.jit(lambda x: 1 / x), np.zeros(2 * 10**6), threading.Event()
        stop = False

        def work():
            while not stop:
                np.dot(np.ones((200, 200)), np.ones((200, 200)))  # BLAS starts its threads anew
                has_run.set()
                f(x)

        f(x)
        for _ in range(10):
            stop, thread = False, threading.Thread(target=work)
            has_run.clear()
            thread.start()
            has_run.wait()
            stop = True
            if os.fork() == 0:
                os._exit(0)
            print(os.wait()[1], end="")
            thread.join()
    """
    assert output_of(program) == "0" * 10


AT_EXIT = """
    import atexit, sys, threading, time, warnings
    import numpy as np, sot_runtime as sot

    class Lingering:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    def start(step):
        x, scope = np.random.default_rng(0).random((500, 500)), {"np": np, "sot": sot}
        exec(f"def f(x, g, n):\\n  while True: n[1] = ({step}).flat[0]; n[0] += 1", scope)
        arguments = x, np.random.default_rng(0), (trips := np.zeros(2))
        threading.Thread(target=sot.jit(scope["f"]), args=arguments, daemon=True).start()
        while trips[0] < 3:
            time.sleep(0.01)

    warnings.simplefilter("ignore")
    for step in sys.argv[1:]:
        start(step)
    atexit.register(lambda: print(sot.jit(lambda x: x.sum())(np.ones(10**5))))
    time.lingering = Lingering()  # so that each thread meets the dying interpreter
"""


@pytest.mark.parametrize(
    "steps",
    [
        ("np.sort(x)", "x.cumsum(0)", "g.normal(size=100_000)", "x[x > 0.5]", "x[:2] + 1"),
        ("np.sin(x) * 2", "np.log(x - 2)", "sot.jit(lambda x: x + 1)(x)"),
    ],
    ids=["routines", "kernels"],
)
def test_the_interpreter_exits_with_daemon_threads_in_compiled_code(steps):
    assert output_of(AT_EXIT, *steps) == "100000.0\n"
