import numpy as np
import pytest

from sot_infermeta import MetaTensor, Refused, get_op

X = np.random.default_rng(0).standard_normal((3, 4, 5))
LONG = np.random.default_rng(1).integers(2**60, size=20_000)
BATCHED = {"ufunc": "add", "axes": [0], "batch": 8192}


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("arg_reduce", [X], {"largest": True, "axis": 1}, X.argmax(1)),
        ("arg_reduce", [X[0, 0]], {"largest": False, "axis": 0}, X[0, 0].argmin()),
        ("accumulate", [X], {"ufunc": "multiply", "axis": -1}, X.cumprod(-1)),
        ("reduce", [LONG.astype(float)], BATCHED, LONG.sum(dtype=float)),
        ("per_item", [X.sum(dtype="f4"), X.size], {}, X.mean(dtype="f4")),
        ("stretch", [X[:, :1], 4], {"axis": 1}, X[:, :1].repeat(4, 1)),
        ("cell", [np.float32(2)], {"dtype": np.dtype("c8")}, np.array([2], "c8")),
        ("ufunc", [X, 2], {"function": np.hypot}, np.hypot(X, 2)),
    ],
)
def test_the_rule_describes_what_the_kernel_gives(name, inputs, attrs, expected):
    op = get_op(name)
    (result,), (type_,) = op.run(inputs, attrs), op.infer(list(map(MetaTensor.of, inputs)), attrs)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert type_.describes(result)


def test_scans_need_c_order_and_an_item():
    with pytest.raises(ValueError, match="C order"):
        get_op("accumulate").infer([MetaTensor.of(X.T)], {"ufunc": "add", "axis": 0})
    with pytest.raises(Refused):
        get_op("arg_reduce").run([X[:0]], {"largest": True, "axis": 0})
