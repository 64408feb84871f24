"""`python -m sot_runtime`, beside `python` itself."""

import math
import subprocess
import sys
import textwrap
from collections import Counter

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._cli import main
from sot_runtime._decode import decode
from sot_runtime._run.prospects import assess

SHOW = """
    import sys
    main = sys.modules["__main__"]
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(vars(main) is globals(), type(__builtins__), type(__loader__), input())
    def fail():
        {ending}
    fail()
"""
HOT = """
    import os, sys
    def once(n):
        total = 0
        for i in range(n):
            total += i % 7
        return total
    print(once(70_000_000))
    total = 0
    for i in range(70_000_000):
        total += i % 7
    print(total, i)
    def called_back(x):
        for _ in range(1000):
            x = x * 0.5 + 1
        return x
    import collections
    collections.deque(map(called_back, [1.0] * 30_000), 0)
"""


def python(directory, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=directory, input="typed", capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (["tool/show.py", "-m", "--", "-h"], "sys.exit(3)"),
        (["./tool/show.py"], "raise ValueError('bad') from KeyError()"),
        (["tool/show.py"], "raise KeyboardInterrupt"),
        (["tool/show.py"], "syntax error"),
        (["-m", "tool.show", "--flag"], "1 / 0"),
        (["tool"], "sys.exit('message')"),
    ],
)
def test_run_is_like_python(tmp_path, program, ending):
    (tmp_path / "tool").mkdir()
    for name in ("show.py", "__main__.py"):
        (tmp_path / "tool" / name).write_text(textwrap.dedent(SHOW).format(ending=ending))
    expected = python(tmp_path, *program)
    assert expected[0]
    assert python(tmp_path, "-m", "sot_runtime", "run", *program) == expected


def test_hot_loops_and_functions_are_found_and_reported(tmp_path):
    (tmp_path / "hot.py").write_text(textwrap.dedent(HOT))
    status, out, err = python(tmp_path, "-m", "sot_runtime", "explain", "-o", "r.html", "hot.py")
    assert (status, err) == (0, "")
    assert out.startswith("210000000\n210000000 69999999\n")
    assert "the loop at line 5, the loop at line 10, called_back()" in out
    assert "total += i % 7" in (tmp_path / "r.html").read_text()


def test_other_work_loads_neither_numpy_nor_the_compiler(tmp_path):
    script = """
        import os, sys, time
        counts = {}
        while time.process_time() < 0.9:
            for word in ["a", "b"] * 1000:
                counts[word] = counts.get(word, 0) + 1
        print({"numpy", "llvmlite"} & sys.modules.keys(), flush=True)
        os.execv(sys.executable, [sys.executable, "-c", "sum(range(10**6))"])
    """
    (tmp_path / "words.py").write_text(textwrap.dedent(script))
    assert python(tmp_path, "-m", "sot_runtime", "run", "words.py") == (0, "set()\n", "")


class Point:
    def __init__(self):
        self.x, self.name = 1.0, "p"

    def norm(self):
        return math.sqrt(self.x)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def halved(x):
    for _ in range(9):
        x /= 2
    return x


@pytest.mark.parametrize(
    ("function", "value", "obstacle"),
    [
        (halved, 1.0, None),
        (lambda v: abs(v[0][0]) + math.pi, [[1.0]], None),
        (lambda v: v.norm(), Point(), None),
        (lambda v: v.name, Point(), "uses str"),
        (lambda v: v[0].x, [Point()], "works on a list of objects"),
        (lambda v: v * v, 2**70, "has ints of over 64 bits"),
        (lambda v: fibonacci(v), 5, "is recursive"),
        (lambda v: v[0], Counter(), "uses Counter"),
    ],
)
def test_what_is_worth_compiling(function, value, obstacle):
    prospect = assess(decode(function.__code__), None, globals(), [value])
    assert prospect[:2] == (False, obstacle)
    assert (prospect.where is None) == (obstacle is None)
    assert assess(decode(function.__code__), None, globals(), [np.ones(1)]).is_good


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "missing.py"], "'missing.py': No such file"),
        (["run", "-m", "missing.part"], "'missing.part'"),
        (["run"], "name a script"),
        (["run", "--fast", "real.py"], "--fast"),
        (["explain", "-o", "missing/report.html", "real.py"], "cannot write 'missing/report.html'"),
        (["explain", "-o", "real.py", "real.py"], "would overwrite"),
        (["cache", "empty"], "'empty'"),
        (["compile"], "'compile'"),
        ([], "COMMAND"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capsys, arguments, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.py").write_text("print('ran')")
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    out, err = capsys.readouterr()
    assert stop.value.code
    assert (out, err.count("\n")) == ("", 1)
    assert named in err
    assert (tmp_path / "real.py").read_text() == "print('ran')"


def test_cache_and_info(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SOT_CACHE_DIR", str(tmp_path / "cache"))
    sot.jit(lambda x: x + 1)(1)
    for arguments in (["cache"], ["cache", "clear"], ["info"]):
        main(arguments)
    shown, removed, emptied, *info = capsys.readouterr().out.splitlines()
    assert shown.startswith(f"{tmp_path / 'cache'}: 1 entry")
    assert (removed, "0 entries" in emptied) == ("Entries removed: 1", True)
    for fact in (np.__version__, sys.version.split()[0], "CPU features", "GPU", "SOT_CACHE_DIR="):
        assert fact in "\n".join(info)
