"""Seeded random subscripts and structural calls, on arrays of any layout. Many are invalid.

Set SOT_ARRAY_SEEDS to try more of them.
"""

import os
import random

import numpy as np
import pytest
from array_harness import agree, sample

SEEDS = range(int(os.environ.get("SOT_ARRAY_SEEDS", "30")))
CALLS = """np.concatenate([a, b], {axis})
np.concatenate([a, a[..., :1]], -1)
np.stack([a, b], {axis})
np.column_stack([a, a])
np.append(a, b)
np.pad(a, ({n}, 1), {mode!r})
np.tile(a, ({n}, 2))
np.repeat(a, {n}, {axis})
np.array_split(a, {n}, {axis})
np.roll(a, {n})
a.ravel()
a.reshape({n}, -1)
a.reshape(-1, 2, {n})
np.ascontiguousarray(a)
a.squeeze()
np.expand_dims(a, {axis}) * 2
np.broadcast_to(a, ({n}, *a.shape)) * 2
np.diagonal(a, {n} - 1) + 1
windows(a, {n}, {axis}).sum(-1)
a.take([0, -1], {axis})
np.argwhere(a > 0)
a @ b.swapaxes(-1, {axis})
np.dot(a, b.T)
np.linalg.solve(a[..., :2, :2], b[..., :2, :])""".splitlines()


def laid_out(rng, shape, make):
    """An array of this shape, whose axes are in any order and may be strided or reversed."""
    if rng.random() < 0.5:
        return make(shape)
    order = list(range(len(shape)))
    if rng.random() < 0.5:
        rng.shuffle(order)
    steps = [rng.choice([1, 1, 2, -1]) for _ in shape]
    whole = make([shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)])
    return whole[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))


def random_shape(rng):
    return [rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 6, 18]) for _ in range(rng.randint(1, 4))]


def numbers(rng):
    dtype, seed = rng.choice(["f8", "f8", "f4", "i4"]), rng.randrange(99)
    return lambda shape: sample(*shape, dtype=dtype, seed=seed)


def random_subscript(rng, shape):
    parts, arrays, common = [], [], rng.choice([[3], [3], [2, 3], [1], [20]])
    draws, dtype = np.random.default_rng(rng.randrange(99)), rng.choice(["i8", "i8", "i2"])
    for axis, size in enumerate(shape[: rng.randint(1, len(shape))]):
        parts += [rng.choice(["None", "..."])] * (rng.random() < 0.15)
        kind = rng.choice(["basic", "basic", "positions", "positions", "positions", "mask"])
        if kind == "basic" or len(arrays) == 2:
            parts.append(rng.choice([":", "0", "-1", "::-1", "1:"]))
            continue
        parts.append("bc"[len(arrays)])
        if kind == "mask":
            own = shape[axis : axis + rng.randint(1, 2)]
            arrays.append(laid_out(rng, own, lambda shape: draws.random(shape) < 0.5))
        else:
            own = [rng.choice([n, n, n, 1]) for n in common[rng.choice([0, 0, -1]) :]]
            low, high = -size, size + (not size or rng.random() < 0.1)
            arrays.append(
                laid_out(rng, own, lambda s, a=low, b=high: draws.integers(a, b, s, dtype))
            )
    return ", ".join(parts), [*arrays, None, None][:2]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_subscript(seed):
    rng = random.Random(seed)
    a = laid_out(rng, random_shape(rng), numbers(rng))
    index, (b, c) = random_subscript(rng, list(a.shape))
    try:
        shape = np.shape(eval(f"a[{index}]", {"a": a, "b": b, "c": c}))
    except IndexError:
        shape = ()
    shape = [rng.choice([n, n, n, 1]) for n in shape[rng.choice([0, 0, 1]) :]]
    values = laid_out(rng, shape, numbers(rng)) if shape else 2
    write = rng.choice([f"a[{index}] = d", f"np.add.at(a, ({index},), d)"])
    # NumPy's `at` reads past the end of a vector of values that it should broadcast.
    if ":" in index or "None" in index or (np.ndim(values) == 1 and np.ndim(b) > 1):
        write = f"a[{index}] = d"
    agree(f"x = a[{index}]\n{write}\nreturn x", a, b, c, values, native=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_call(seed):
    rng = random.Random(seed)
    shape = random_shape(rng)
    mode = rng.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
    source = CALLS[seed % len(CALLS)].format(
        axis=rng.randint(-2, 2), n=rng.randint(0, 3), mode=mode
    )
    agree(source, *(laid_out(rng, shape, numbers(rng)) for _ in range(2)), native=False)
