import numpy as np
import pytest

from sot_infermeta import MetaTensor, Refused, get_op

M = np.arange(12.0).reshape(3, 4)
S, AT = M[:, :3] ** 2 + np.eye(3), np.array([2, -1, 0])
ONE, HALF = np.float64(1), np.float64(0.5)

CASES = [
    ("broadcast", [M[:1], 2, 4], {}, np.broadcast_to(M[:1], (2, 4))),
    ("diagonal", [S], {}, S.diagonal()),
    ("windows", [M, 2], {"axis": 0}, np.stack([M[:-1], M[1:]], -1)),
    ("read_only", [M.T], {}, M.T),
    ("reinterpret", [M * 1j], {"dtype": M.dtype, "offset": 8}, M),
    ("repeat", [M, abs(AT)], {"axis": 0}, M.repeat(abs(AT), 0)),
    ("regroup", [M.T, 2, 6], {}, M.T.reshape(2, 6)),
    ("contiguous", [M.T], {}, M.T),
    ("gather", [M.T, AT], {}, M.T[AT]),
    ("gather", [M, AT, AT], {}, M[AT, AT]),
    ("take", [M, AT], {"axis": 1}, M[:, AT]),
    ("count_true", [M > 9], {}, 2),
    ("compress", [M, M > 9, 2], {}, [10.0, 11.0]),
    ("compress", [M, AT > 0, 1], {}, M[:1]),
    ("nonzero", [M > 9], {}, [[2, 2], [2, 3]]),
    ("bincount", [abs(AT), 4], {}, [1, 1, 1, 0]),
    ("bincount", [abs(AT), 0, M[0, :3]], {}, [2.0, 1.0, 0.0]),
    ("searchsorted", [M[0], ONE], {"right": True}, 2),
    ("interp", [M[0] - 0.5, M[0], M[1], ONE, HALF], {}, [1, 4.5, 5.5, 6.5]),
    ("sort", [M[:, ::-1]], {"stable": False, "positions": False}, M),
    ("sort", [AT], {"stable": True, "positions": True}, [1, 2, 0]),
    ("fourier", [M, ONE, 3], {"name": "rfft", "axis": 0}, np.fft.rfft(M, axis=0)),
    ("fourier", [M * 1j, HALF / 2, 4], {"name": "irfft", "axis": 1}, np.fft.irfft(M * 1j, 4)),
    ("reduce_segments", [M[0], abs(AT)], {"ufunc": "add"}, [2.0, 1.0, 6.0]),
    ("correlate", [M[0], S[0], 1, 4], {}, np.correlate(M[0], S[0], "same")),
    ("histogram", [M[0], M[0, 1:]], {}, [1, 2]),
    ("progression", [ONE, HALF, 4], {}, [1, 0.5, 0, -0.5]),
    ("progression", [ONE, HALF, 1], {}, [1]),
    ("linalg", [S], {"name": "inv"}, np.linalg.inv(S)),
    ("linalg", [S], {"name": "det"}, np.linalg.det(S)),
    ("linalg", [S], {"name": "slogdet"}, np.array(np.linalg.slogdet(S))),
    ("linalg", [S, M], {"name": "solve"}, np.linalg.solve(S, M)),
    ("linalg", [S, S[0]], {"name": "solve"}, np.linalg.solve(S, S[0])),
]


def infer(name, inputs, attrs):
    return get_op(name).infer([MetaTensor.of(each) for each in inputs], attrs)


@pytest.mark.parametrize(("name", "inputs", "attrs", "expected"), CASES)
def test_the_rule_describes_what_the_kernel_gives(name, inputs, attrs, expected):
    (result,), (type_,) = get_op(name).run(inputs, attrs), infer(name, inputs, attrs)
    assert np.array_equal(result, expected)
    assert type_.describes(result)


@pytest.mark.parametrize(("method", "arguments"), [("normal", (1, 3)), ("exponential", (3,))])
def test_a_draw_is_the_generators_own(method, arguments):
    inputs, attrs = [np.random.default_rng(0), 1.0, 3.0], {"method": method}
    (result,) = get_op("draw").run(inputs, attrs)
    assert result == getattr(np.random.default_rng(0), method)(*arguments)
    assert infer("draw", inputs, attrs)[0].describes(result)


def test_a_scatter_updates_in_order_or_not_at_all():
    x, scatter = np.zeros(3), get_op("scatter")
    scatter.run([x, ONE, AT], {"update": "add"})
    with pytest.raises(Refused):
        scatter.run([x, ONE, AT + 1], {"update": "assign"})
    assert x.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "error"),
    [
        ("broadcast", [M, 2, 4], {}, ValueError),
        ("diagonal", [M], {}, ValueError),
        ("windows", [M, 4], {"axis": 0}, ValueError),
        ("regroup", [M, 5], {}, ValueError),
        ("gather", [M, AT, AT[1:]], {}, IndexError),
        ("gather", [M, M], {}, TypeError),
        ("compress", [M, S > 0, 9], {}, IndexError),
        ("place", [M, S, AT > 0, 3], {}, ValueError),
        ("scatter", [M, S, AT], {"update": "add"}, ValueError),
        ("linalg", [M], {"name": "inv"}, ValueError),
    ],
)
def test_a_rule_rejects_operands_that_do_not_fit(name, inputs, attrs, error):
    with pytest.raises(error):
        infer(name, inputs, attrs)
