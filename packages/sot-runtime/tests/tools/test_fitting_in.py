"""Compiled functions among the tools that their users already have."""

import copy
import functools
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
from scipy import integrate, optimize

import sot_runtime as sot

LARGE = np.linspace(0, 1, 400_000)  # enough for several threads


@sot.jit(fullgraph=True)
def energy(scale):
    return ((LARGE * scale) ** 2 + 1).sum()


def measure(scale):
    return energy(scale), sot.stats(energy).compiles


def halve(x, by=2):
    return x / by


class Model:
    @sot.jit
    def double(self, x):
        return 2 * x


def python(directory, source):
    (directory / "script.py").write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, "script.py"], cwd=directory, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def test_pickling_and_copying():
    assert pickle.loads(pickle.dumps(energy)) is copy.deepcopy(energy) is energy
    unnamed = [sot.jit(halve, fullgraph=True), sot.jit(functools.partial(halve, by=4))]
    again = pickle.loads(pickle.dumps([*unnamed, Model().double]))
    assert [f(8.0) for f in again] == [4.0, 2.0, 16.0]
    assert all(sot.stats(f).compiles for f in again)
    assert again[0]._driver.options.fullgraph


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_after_threads_have_run():
    expected = [energy.__wrapped__(scale) for scale in (1.0, 2.0)]
    assert energy(1.0) == expected[0]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(measure, [1.0, 2.0]).get(120)
    assert results == [(value, 1) for value in expected]


@pytest.mark.slow
def test_spawned_and_joblib_workers_of_a_script(tmp_path):
    script = """
        import multiprocessing, joblib, sot_runtime as sot

        @sot.jit(fullgraph=True)
        def total(n):
            return sum(i * i for i in range(n))

        def counted(n):
            return total(n), sot.stats(total).compiles

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(total, [3, 4]), pool.map(counted, [4]))
            local = sot.jit(lambda n: -n)
            print(joblib.Parallel(2)(joblib.delayed(f)(4) for f in (total, counted, local)))
    """
    assert python(tmp_path, script) == "[5, 14] [(14, 1)]\n[14, (14, 1), -4]\n"


def test_thread_pools_and_limits_on_blas():
    def project(a):
        return np.tanh(a @ a).sum()

    f, a = sot.jit(project, fullgraph=True), np.random.default_rng(0).normal(size=(300, 300))
    with threadpoolctl.threadpool_limits(1):
        expected = project(a)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(f, [a] * 8)) == {expected}
        assert joblib.Parallel(2, prefer="threads")([joblib.delayed(f)(a)]) == [expected]
        assert {each["num_threads"] for each in threadpoolctl.threadpool_info()} == {1}
    assert f(a) == project(a)
    assert sot.stats(f).compiles == 1


def test_callbacks_of_scipy():
    def pendulum(t, y, damping):
        return np.array([y[1], -np.sin(y[0]) - damping * y[1]])

    def valley(p):
        return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    def line(x, slope, offset):
        return slope * x + offset

    x = np.arange(20.0)
    solvers = {
        pendulum: lambda f: integrate.solve_ivp(f, (0, 5), [1.0, 0.0], args=(0.1,)).y,
        valley: lambda f: optimize.minimize(f, np.zeros(3)).x,
        line: lambda f: optimize.curve_fit(f, x, 3 * x + np.cos(x))[0],  # it reads the signature
    }
    for function, solve in solvers.items():
        compiled = sot.jit(function, fullgraph=True)
        assert np.array_equal(solve(compiled), solve(function))
        assert sot.stats(compiled).compiles


@pytest.mark.parametrize("n", [3])
@sot.jit
def test_a_test_can_itself_be_compiled(n, request):
    assert sum(range(n)) == 3
    assert request.function is test_a_test_can_itself_be_compiled


@pytest.mark.slow
def test_ipython_cells(tmp_path):
    script = """
        import os
        os.environ["IPYTHONDIR"] = os.getcwd()
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "import numpy as np, sot_runtime as sot",
            "def gain(): return 2",
            "@sot.jit\\ndef f(x):\\n    return x * gain() + 1",
            "print(f(1)); report = sot.explain(f, np.ones(500))",
            "def gain(): return 3",
            "print(f(1), sot.stats(f).compiles)",
        ]:
            shell.run_cell(cell, store_history=True).raise_error()
        shown, _ = shell.display_formatter.format(shell.user_ns["report"])
        print(all("return x * gain() + 1" in shown[f"text/{kind}"] for kind in ("plain", "html")))
    """
    assert python(tmp_path, script) == "3\n4 2\nTrue\n"


@pytest.mark.slow
def test_type_checkers_see_the_signature(tmp_path):
    source = """
        import sot_runtime as sot
        @sot.jit
        def bare(x: float, *, n: int = 1) -> str: return ""
        class Model:
            @sot.jit(fullgraph=True)
            def step(self, x: float) -> int: return 1
        reveal_type(bare)
        Model().step("one")
    """
    (tmp_path / "typed.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "typed.py"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "def (x: float, *, n: int =) -> str" in out.replace("builtins.", "")
    assert 'Argument 1 to "step" of "Model" has incompatible type "str"' in out


@pytest.mark.slow
@pytest.mark.peers
@pytest.mark.parametrize("imports", ["numba, torch, sot_runtime", "sot_runtime, torch, numba"])
def test_one_process_with_numba_and_pytorch(tmp_path, imports):
    script = f"""
        import {imports}, numpy as np

        def f(x):
            return (x * x + 1).sum()

        ours, x = sot_runtime.jit(f, fullgraph=True), np.ones(400_000)
        print(ours(x), (theirs := numba.njit(f))(x))
        mixed = sot_runtime.jit(lambda x: theirs(x + 1) + torch.from_numpy(x).sum().item())
        print(mixed(x), torch.compile(f, backend="eager")(torch.ones(2)).item(), ours(x[:2]))
    """
    assert python(tmp_path, script) == "800000.0 800000.0\n2400000.0 4.0 4.0\n"
