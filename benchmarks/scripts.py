"""`sot run` on unedited scripts: the gain on scalar loops, and the cost to code with no NumPy.

Each figure is the least of several fresh processes, plain and under `run` in turn, with an empty
disk cache. The exit status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from _harness import print_table

RUNS = 7
LEAST_GAIN, MOST_COST = 5.0, 0.05

# Timed from the start of the process to its end, so loading and compiling count.
NUMERIC = {
    "a function called once": """
        import numpy as np

        def escape_times(n):
            out = np.zeros((n, n), np.int64)
            for i in range(n):
                for j in range(n):
                    a, b, x, y, k = 3 * i / n - 2, 2 * j / n - 1, 0.0, 0.0, 0
                    while k < 200 and x * x + y * y < 4:
                        x, y, k = x * x - y * y + a, 2 * x * y + b, k + 1
                    out[i, j] = k
            return out

        print(escape_times(700).sum())
    """,
    "loops at module level": """
        import numpy as np

        u = np.zeros((100, 100))
        u[0] = 1.0
        for sweep in range(700):
            for i in range(1, 99):
                for j in range(1, 99):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        print(u.sum())
    """,
    "many short calls": """
        import math

        def slope(angle, speed):
            return speed, -math.sin(angle) - 0.001 * speed

        def swing(angle, speed, dt, steps):
            for _ in range(steps):
                a, b = slope(angle, speed)
                c, d = slope(angle + dt * a / 2, speed + dt * b / 2)
                angle, speed = angle + dt * c, speed + dt * d
            return angle

        total = 0.0
        for start in range(10_000):
            total += swing(start * 1e-4, 0.0, 0.01, 1000)
        print(total)
    """,
}
# Timed by the script itself, which leaves out start-up.
OTHER = {
    "words and dicts": """
        counts = {}
        for i in range(4_000_000):
            word = f"w{i % 5000}"
            counts[word] = counts.get(word, 0) + len(word.upper())
        print(sum(counts.values()))
    """,
    "recursion": """
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        print(fibonacci(35))
    """,
    "objects and JSON": """
        import json

        class Node:
            def __init__(self, key):
                self.key, self.children = key, []

            def as_dict(self):
                return {"key": self.key, "children": [each.as_dict() for each in self.children]}

        for _ in range(200):
            nodes = [Node(str(i)) for i in range(3000)]
            for i, node in enumerate(nodes[1:]):
                nodes[i // 3].children.append(node)
            text = json.dumps(nodes[0].as_dict())
        print(len(text))
    """,
}
CLOCK = """
import sys, time
started = time.perf_counter()
{}
sys.stderr.write(str(time.perf_counter() - started))
"""


def run_once(source, launcher):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "script.py").write_text(source)
        environment = os.environ | {"SOT_CACHE_DIR": f"{home}/cache"}
        command, started = [sys.executable, *launcher, "script.py"], time.perf_counter()
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, check=True)
        return float(done.stderr or time.perf_counter() - started), done.stdout


def least_times(source):
    launchers = [], ["-m", "sot_runtime", "run"]
    runs = [[run_once(source, launcher) for launcher in launchers] for _ in range(RUNS)]
    assert len({output for pair in runs for _, output in pair}) == 1, "the outputs differ"
    return [min(seconds for seconds, _ in side) for side in zip(*runs, strict=True)]


def main():
    rows = []
    for name, source in (NUMERIC | OTHER).items():
        source = textwrap.dedent(source)
        plain, ours = least_times(source if name in NUMERIC else CLOCK.format(source))
        if name in NUMERIC:
            figure, target = f"{plain / ours:.1f}x", f"at least {LEAST_GAIN:.0f}x"
            met = plain / ours >= LEAST_GAIN
        else:
            figure, target = f"{ours / plain - 1:+.1%}", f"under {MOST_COST:+.0%}"
            met = ours / plain - 1 < MOST_COST
        rows.append([name, f"{plain:.2f}", f"{ours:.2f}", figure, target, "yes" if met else "no"])
    print_table(["Script", "python, s", "sot run, s", "Change", "Target", "Met"], rows)
    return any(row[-1] == "no" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
