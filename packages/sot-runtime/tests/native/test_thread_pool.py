"""How many threads there are, and how they get along with BLAS's and Python's."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import PATIENCE, output_of, releases_the_gil

import sot_runtime as sot
from sot_runtime._native import _machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's limits and clocks")


def version_1(quota):
    return {"cpu.cfs_quota_us": f"{quota}\n", "cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        ("0::/", {"": {"cpu.max": "300000 100000\n"}}, 3),
        ("0::/a/b", {"a": {"cpu.max": "200000 100000"}, "a/b": {"cpu.max": "max 100000"}}, 2),
        ("0::/a/b", {"a": {"cpu.max": "800000 100000"}, "a/b": {"cpu.max": "5000 100000"}}, 1),
        ("3:cpuset:/b\n2:cpu,cpuacct:/a", {"cpu/a": version_1(420000), "cpu/b": version_1(1)}, 4),
        ("2:cpu:/seen/only/by/the/host", {"cpu": version_1(200000)}, 2),
        ("2:cpu:/\nnonsense\n0::/", {"cpu": version_1(-1), "": {"cpu.max": "?"}}, 2**31 - 1),
    ],
)
def test_the_quota_is_the_least_of_any_enclosing_group(tmp_path, membership, groups, expected):
    (tmp_path / "membership").write_text(membership)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / group / name).write_text(text)
    assert _machine.processor_quota(str(tmp_path / "membership"), str(tmp_path)) == expected


def test_a_forked_child_that_narrows_its_affinity_gets_fewer_threads():
    program = """
        import os
        from sot_runtime._native import _machine
        _machine.get_threads()
        if os.fork() == 0:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(_machine.get_threads())
        else:
            os.wait()
    """
    assert output_of(program) == "1\n"


def test_blas_threads_are_borrowed_and_change_no_result():
    program = """
        import os
        import numpy as np
        import sot_runtime as sot
        from sot_runtime._native import _machine

        if not _machine.always_borrow() or _machine.get_threads() < 2:
            print("nothing to borrow")
            raise SystemExit

        def layer(x):
            return np.tanh(x @ x) * 2

        x = np.random.default_rng(0).normal(size=(200, 200))
        expected, compiled = layer(x).tobytes(), sot.jit(layer, fullgraph=True)

        def borrows():
            before = _machine.borrowed_jobs()
            assert compiled(x).tobytes() == expected == layer(x).tobytes()
            return _machine.borrowed_jobs() > before

        print(borrows())
        if os.fork() == 0:  # this ends BLAS's threads in both processes
            os._exit(compiled(x).tobytes() != expected)
        print(os.wait()[1], borrows())
    """
    output = output_of(program)
    if output == "nothing to borrow\n":
        pytest.skip("needs OpenBLAS's own threads and two processors")
    assert output == "True\n0 True\n"


def routines(x, index):
    return x[x > 0], x[index], np.sort(x), np.fft.rfft(x), np.bincount(index, x[:, 0]), x.cumsum(1)


def routine_arguments(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2000, 200)), rng.integers(0, 2000, 2000)


def test_the_environment_sets_how_many_threads_are_started():
    program = """
        import os
        import numpy as np
        import sot_runtime as sot
        before = len(os.listdir("/proc/self/task"))
        sot.jit(lambda x: np.sort(x * 2), fullgraph=True)(np.ones((1000, 500)))
        print(len(os.listdir("/proc/self/task")) - before)
    """
    started = [output_of(program, SOT_NUM_THREADS=n, OPENBLAS_NUM_THREADS="1") for n in "15"]
    assert started == ["0\n", "4\n"]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fork_amid_many_python_threads_leaves_both_pools_working():
    compiled, stop = sot.jit(routines, fullgraph=True), threading.Event()

    def is_right(seed):
        args = routine_arguments(seed)
        return all(map(np.array_equal, compiled(*args), routines(*args)))

    def repeat(seed):
        while (right := is_right(seed)) and not stop.is_set():
            pass
        return right

    def forked_status():
        if (child := os.fork()) == 0:
            try:
                signal.alarm(PATIENCE)
                os._exit(not is_right(0))
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1]

    assert is_right(0)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(repeat, range(4))
        try:
            statuses = [forked_status() for _ in range(2)]
        finally:
            stop.set()
        assert all(results) and statuses == [0, 0]


@pytest.mark.parametrize(
    "function",
    [lambda x, i: x[i], lambda x, i: np.sort(x), lambda x, i: np.fft.rfft(x)],
    ids=["gather", "sort", "transform"],
)
def test_a_long_routine_lets_other_threads_run(function):
    compiled, args = sot.jit(function, fullgraph=True), routine_arguments(0)
    compiled(*args)
    assert releases_the_gil(lambda: compiled(*args))
