"""The host function tells float errors from values. This sweeps every ufunc for one it misses."""

import itertools

import numpy as np
import pytest

import sot_runtime as sot

UFUNCS = sorted(
    {
        each.__name__
        for each in vars(np).values()
        if isinstance(each, np.ufunc)
        and not each.signature
        and "f" * each.nin + "->f" in each.types
    }
)
IRREGULAR = ["logaddexp", "power", "nextafter", "floor_divide", "cos"]


def outcome(function, operands, watched):
    try:
        with np.errstate(all="ignore"), np.errstate(**{watched: "raise"}):
            return repr(function(*operands) + 0)
    except FloatingPointError as error:
        return str(error)


@pytest.mark.parametrize(
    "name",
    [name if name in IRREGULAR else pytest.param(name, marks=pytest.mark.slow) for name in UFUNCS],
)
def test_a_small_array_raises_where_numpy_does(name):
    ufunc = getattr(np, name)
    for dtype, watched in [
        *itertools.product("f", ["divide", "over", "under", "invalid"]),
        ("d", "all"),
    ]:
        limits, compiled = np.finfo(dtype), sot.jit(lambda *operands: ufunc(*operands))
        sizes = [
            0.0,
            1,
            2.5,
            800,
            1e-30,
            limits.max,
            limits.tiny,
            limits.smallest_subnormal,
            np.inf,
        ]
        values = [np.full(2, value, dtype) for value in (*sizes, *(-x for x in sizes), np.nan)]
        for operands in itertools.product(values, repeat=ufunc.nin):
            want = outcome(ufunc, operands, watched)
            assert outcome(compiled, operands, watched) == want, (operands, watched)
        assert sot.stats(compiled).compiles > 0
