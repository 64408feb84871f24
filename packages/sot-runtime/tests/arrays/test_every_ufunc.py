"""Every ufunc that has code of its own, on each dtype, layout and size around a vector's width."""

import numpy as np
import pytest
from array_harness import bits, function_of, python_calls

import sot_runtime as sot
from sot_runtime._lower.kernels import can_cast
from sot_runtime._lower.kernels.ops import has_vector_code
from sot_runtime._translate.arrays.elementwise import declared_ufuncs

SIZES = [131, *(width + off for width in (4, 8, 16, 32, 64) for off in (-1, 0, 1))]
LAYOUTS = {
    "vector": lambda pool, n: pool[1 : n + 1],
    "stepped": lambda pool, n: pool[: 3 * n : 3],
    "reversed": lambda pool, n: pool[n:0:-1],
    "rows": lambda pool, n: pool[: 3 * (n + 2)].reshape(3, -1)[:, 1:-1],
    "fortran": lambda pool, n: pool[: 3 * n].reshape(3, n).T,
}
# The usual run takes each of these dtypes in one layout. The other pairs are slow tests.
QUICK = {"d": "vector", "f": "stepped", "l": "rows", "B": "reversed", "?": "fortran", "D": "vector"}
PAIRS = [
    pytest.param(code, layout, marks=[pytest.mark.slow] * (QUICK.get(code) != layout))
    for code in "?bBhHiIlLefdFD"
    for layout in LAYOUTS
]


def pool_of(dtype, seed):
    """Edge values at random places among ordinary ones."""
    rng, count = np.random.default_rng(seed), 3 * SIZES[0] + 9
    if dtype.kind == "c":
        parts = [pool_of(np.finfo(dtype).dtype, seed + each) for each in (2, 4)]
        return np.stack(parts, -1).view(dtype).ravel()
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 2.5, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
        edges = np.array([sign * size for size in sizes for sign in (1.0, -1.0)], dtype)
    else:
        info = np.iinfo("u1" if dtype.kind == "b" else dtype)
        edges = np.array([0, 1, 2, info.bits, info.max, info.min], info.dtype).astype(dtype)
    usual = rng.normal(0, 40, count) if dtype.kind == "f" else rng.integers(-99, 99, count)
    return np.where(rng.random(count) < 0.3, rng.choice(edges, count), usual.astype(dtype))


def calls_on(dtype):
    for ufunc in sorted(declared_ufuncs(), key=str):
        name, loop = ufunc.__name__, f"{dtype.char * ufunc.nin}->"
        if ufunc.signature or not any(types.startswith(loop) for types in ufunc.types):
            continue
        *dtypes, result = ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
        if has_vector_code(name, dtypes, result):
            call = f"np.{name}({'a, b' if ufunc.nin == 2 else 'a'})"
            # Between two zeros, NumPy's choice varies by position.
            yield f"{call} + 0" if name in ("fmax", "fmin") and dtype.kind == "f" else call
    yield "np.where(a == b, a, b)"
    targets = [code for code in "?fdD" if can_cast(dtype, np.dtype(code))]
    yield from (f"a.astype({code!r})" for code in targets + ["b", "L"] * (dtype.kind in "biu"))


def seen(array):
    return array.dtype, array.strides, bits(array)


@pytest.mark.parametrize(("code", "layout"), PAIRS)
def test_generated_ufuncs_have_numpys_bits(code, layout):
    dtype = np.dtype(code)
    calls = list(calls_on(dtype))
    function = function_of(", ".join(calls))
    compiled, pools = sot.jit(function, fullgraph=True), [pool_of(dtype, seed) for seed in (0, 1)]
    with np.errstate(all="ignore"), python_calls() as left_to_numpy:
        for size in SIZES:
            args = [LAYOUTS[layout](pool, size) for pool in pools]
            results = zip(calls, compiled(*args), function(*args), strict=True)
            assert not [(call, size) for call, a, b in results if seen(a) != seen(b)]
    assert not sot.stats(compiled).side_exits
    # NumPy's own rounding of a strided complex64 product varies, so that is left to it.
    assert code == "F" or not left_to_numpy
