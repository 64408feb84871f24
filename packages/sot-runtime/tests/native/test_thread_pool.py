"""How many threads there are, and how they get along with BLAS's."""

import os
import subprocess
import sys
import textwrap

import pytest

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


def output_of(program, **environment):
    return subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(program)],
        env={name: text for name, text in os.environ.items() if "NUM_THREADS" not in name}
        | environment,
        text=True,
        timeout=120,
    )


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


def test_spinning_blas_threads_are_borrowed_and_change_no_result():
    program = """
        import ctypes, os, time
        import numpy as np
        import sot_runtime as sot
        from sot_runtime._native import _machine

        library = ctypes.CDLL(np._core._multiarray_umath.__file__)
        if not hasattr(library, "gotoblas_pthread") or _machine.get_threads() < 2:
            print("nothing to borrow")
            raise SystemExit

        def layer(x):
            return np.tanh(x @ x) * 2

        x = np.random.default_rng(0).normal(size=(200, 200))
        expected, compiled = layer(x).tobytes(), sot.jit(layer, fullgraph=True)

        def borrows():
            before, deadline = _machine.borrowed_jobs(), time.monotonic() + 30
            while _machine.borrowed_jobs() == before and time.monotonic() < deadline:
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
