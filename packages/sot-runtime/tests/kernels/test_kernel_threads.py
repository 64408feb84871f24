"""The thread pool under concurrent launches and forks."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_harness import Group, assert_same
from processes import PATIENCE, releases_the_gil

from sot_runtime._lower.kernels import ALWAYS_BATCHES
from sot_runtime._native import _machine


def function(x):
    y = np.tanh(x) * x
    return y, np.add.reduce(y)


def test_python_threads_launch_at_once(rng, threads):
    inputs = [rng.random(size) for size in (100, 9000, 70_000, 200_000)]
    group = Group(function, inputs[0])

    def repeat(x):
        expected = function(x)
        for _ in range(20):
            for pair in zip(group(x), expected, strict=True):
                assert_same(*pair)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, inputs))


def test_python_threads_compile_at_once():
    def scale(count):
        x = np.arange(50, dtype=np.uint16)
        return Group(lambda a: sum([a] * count, a), x)(x)[0][1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scale, range(1, 13))) == list(range(2, 14))


def test_a_long_kernel_lets_other_threads_run():
    x = np.ones(2_000_000)
    group = Group(np.sin, x)
    group(x)  # compiling releases the GIL too
    assert releases_the_gil(lambda: group(x))


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.skipif(ALWAYS_BATCHES, reason="one thread adds up the batches of a sum")
def test_a_forked_child_starts_its_own_workers(rng, threads):
    x = rng.random(300_000)
    group = Group(function, x)
    total = group(x)[1]
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(PATIENCE)
            os._exit(len(os.listdir("/proc/self/task")) if group(x)[1] == total else 100)
        finally:
            os._exit(101)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == threads


@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_the_default_count_follows_the_affinity_mask():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from sot_runtime._native import _machine; print(_machine.get_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_the_count_must_be_positive_and_is_capped(threads):
    with pytest.raises(ValueError, match="at least 1"):
        _machine.set_threads(0)
    assert _machine.get_threads() == threads
    _machine.set_threads(10**30)
    assert _machine.get_threads() == 256
