"""Random programs that mix writes, views, aliases, branches and loops. All of them are smooth."""

import os
import random

import numpy as np
import pytest
from finite_differences import agrees, mixed

import sot_runtime as sot
from sot_runtime._grad import checkpoints

COUNT = int(os.environ.get("SOT_TEST_GRADIENTS", "12"))
VECTORS, MATRICES, SCALARS = "xyz", "AB", "st"


class Writer:
    def __init__(self, seed):
        self.rng, self.counters = random.Random(seed), []

    def pick(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self):
        return self.pick("0", "1", "-1", *(f"{name} % n" for name in self.counters * 2))

    def place(self):
        """A vector that can be written."""
        matrix = self.pick(*MATRICES)
        views = (
            f"{matrix}[{self.index()}]",
            f"{matrix}[:, {self.index()}]",
            f"{matrix}.ravel()[1 : n + 1]",
        )
        return self.pick(*VECTORS * 2, *views, f"{self.pick(*VECTORS)}[::-1]")

    def scalar(self, depth=2):
        if not depth:
            return self.pick(*SCALARS, "0.3", f"{self.place()}[{self.index()}]")
        a, b = (lambda: self.scalar(depth - 1)), (lambda: self.vector(depth - 1))
        return self.pick(
            lambda: self.scalar(0),
            lambda: f"({a()} {self.pick('+', '-', '*')} {a()}) / 2",
            lambda: f"np.sin({a()})",
            lambda: f"({b()}).mean()",
            lambda: f"(({b()}) @ ({b()}) / n)",
            lambda: f"({b()})[mask].sum() / n",
        )

    def vector(self, depth=2):
        if not depth:
            return self.place()
        a = lambda: f"({self.vector(depth - 1)})"  # noqa: E731
        return self.pick(
            self.place,
            lambda: f"({a()} {self.pick('+', '-', '*')} {a()}) / 2",
            lambda: f"np.tanh({a()} * ({self.scalar(depth - 1)}))",
            lambda: f"{self.matrix(depth - 1)} @ {a()} / n",
            lambda: f"{self.matrix(depth - 1)}.mean({self.pick('0', '1')})",
            lambda: f"np.einsum('ij,i->j', {self.matrix(0)}, {a()}) / n",
            lambda: f"{a()}[idx]",
            lambda: f"np.roll({a()}, {self.index()})",
            lambda: f"np.where(mask, {a()}, {self.scalar(0)})",
            lambda: f"np.concatenate([{a()}[2:], {a()}[:2]])",
            lambda: f"np.cumsum({a()}) / n",
        )

    def matrix(self, depth=2):
        name = self.pick(*MATRICES)
        if not depth:
            return self.pick(name, f"{name}.T", f"{name}[::-1]")
        return self.pick(
            lambda: self.matrix(0),
            lambda: f"np.sin({self.matrix(depth - 1)} * ({self.vector(depth - 1)}))",
            lambda: f"(({self.vector(0)}[:, None] + {self.matrix(0)}) / 2)",
        )

    def simple(self):
        vector, update = self.pick(*VECTORS), self.pick("=", "+=", "-=", "*=")
        return self.pick(
            lambda: f"{self.pick(*SCALARS)} = np.cos({self.scalar()})",
            lambda: f"{vector} = {self.vector()}",
            lambda: f"{vector} = {self.place()}",
            lambda: f"{self.pick(*MATRICES)} = {self.matrix()}",
            lambda: self.pick("x, y = y, x", "A, B = B, A", "x, y, z = y, z, x", "s, t = t, s"),
            lambda: f"{self.place()}[:] {update} np.sin({self.vector()}) / 2",
            lambda: f"{self.place()}[1:] {update} {self.place()}[:-1] / 4",
            lambda: f"{self.place()}[{self.index()}] {update} np.cos({self.scalar()}) / 2",
            lambda: f"{self.place()}[mask] {update} np.sin({self.vector(1)})[mask] / 2",
            lambda: f"{self.place()}[idx] {update} np.sin({self.vector(1)}) / 2",
            lambda: f"np.add.at({self.place()}, idx, np.sin({self.vector(1)}) / 4)",
            lambda: f"{self.matrix(0)}[1:, ::2] {update} np.cos({self.matrix(1)})[:-1, ::2] / 2",
            lambda: f"kept.append({self.vector(1)})",
            lambda: f"total += {self.scalar()}",
        )

    def block(self, depth):
        lines = []
        for _ in range(self.rng.randint(2, 4)):
            kind = self.rng.random() if depth else 1
            if kind < 0.35:
                counter = f"i{len(self.counters)}"
                self.counters.append(counter)
                lines += [
                    f"for {counter} in range({self.pick('trips', 'trips // 3')}):",
                    *self.nested(depth),
                ]
                if self.rng.random() < 0.3:
                    jump = self.pick("break", "continue")
                    lines += [
                        f"    if mask[({self.index()}) // 2]:",
                        f"        {jump}",
                        f"    {self.simple()}",
                    ]
                self.counters.pop()
            elif kind < 0.5:
                lines += [
                    f"if mask[{self.index()}]:",
                    *self.nested(depth),
                    "else:",
                    *self.nested(1),
                ]
            else:
                lines.append(self.simple())
        return lines

    def nested(self, depth):
        return [f"    {line}" for line in self.block(depth - 1)]

    def source(self):
        lines = [
            "def f(x, y, A, s, mask, idx, trips):",
            "n, z, B, t, total, kept = len(x), x * y, A.T * s, 0.5, 0.0, [x * 2]",
            *self.block(2),
            "for each in kept:",
            "    total += mixed(each)",
            "return total + mixed(x + y * z) + mixed(A * B) / n + s * t",
        ]
        return "\n    ".join(lines)


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_program(seed, monkeypatch):
    monkeypatch.setattr(checkpoints, "SHORTEST_STRETCH", 100)
    source, namespace = Writer(seed).source(), {"np": np, "mixed": mixed}
    print(source)
    exec(source, namespace)
    rng, n = np.random.default_rng(seed), (18, 4)[seed % 3 == 0]
    x, y, A = rng.uniform(-1, 1, n), rng.uniform(-1, 1, n), rng.uniform(-1, 1, (n, n))
    agrees(
        namespace["f"], x, y, A, 0.7, np.arange(n) % 3 != 0, rng.integers(-n, n, n), 6, step=1e-5
    )
    assert sot.stats(sot.grad(namespace["f"])).side_exits == 0
