"""Programs that once differed from plain Python, cut down. Each is a body and its inputs."""

import textwrap

import pytest
from program_comparison import compare

CASES = {
    "the ravel of a permuted array owns its memory": (
        "return a.ravel(), a[:, 0].ravel(), a[::2].ravel(), a.T.ravel(), a[0].ravel()",
        {"a": "array((17, 4), 'u8', 'permuted')"},
    ),
    "the ravel of a strided array owns its memory": (
        "return a.ravel(), a[:, :0].ravel(), a[:1, :1].ravel()",
        {"a": "array((5, 20), 'c16', 'strided')"},
    ),
    "a ufunc's own cast leaves an axis of stride zero in place": (
        "return a * 0.5, a.astype(float)",
        {"a": "array((33, 33), 'i4', 'repeated')"},
    ),
    "a copy in Fortran order owns its memory": (
        "return np.asfortranarray(a)",
        {"a": "array((4, 4))"},
    ),
    "a view that repeats or skips elements has the base of its array": (
        "return np.diagonal(a, 1), np.broadcast_to(a, (2, 2, 17))",
        {"a": "array((2, 17))"},
    ),
    "a scalar's power underflows": (
        "return x**2.5, y**3",
        {"x": "np.float64(1e-200)", "y": "np.float32(1e-30)", "ERRORS": "'under'"},
    ),
    "the step of a linspace underflows": (
        "return np.linspace(0, z, 7)",
        {"z": "np.float64(1e-310)", "ERRORS": "'under'"},
    ),
    "a generator that a zip abandons is closed": (
        """
        for a, b in zip([1], ticks(n)):
            note(b)
        note('after')
        """,
        {"n": "2"},
    ),
    "a generator in a dead container is closed last": (
        """
        held = [(ticks(n),)]
        next(held[0][0])
        note(v[n])
        """,
        {"n": "2", "v": "array(2)"},
    ),
    "a generator in another's dead local is closed": (
        """
        def outer(inner):
            yield 1
            yield note('later')
        inner = ticks(n)
        next(inner)
        steps = outer(inner)
        del inner
        return list(steps)
        """,
        {"n": "2"},
    ),
    "the tile of an empty array is a view": ("return np.tile(a, 2)", {"a": "array(0)"}),
    "a sort or a take across axes of size 1 owns its memory": (
        "return np.sort(a, 0), np.argsort(a, 0), np.take(a.T, [[0]], 1)",
        {"a": "array((5, 1))"},
    ),
    "rounded integers are laid out as a copy": (
        "return np.round(a, 1)",
        {"a": "array((3, 3), 'u8', 'repeated')"},
    ),
    "a converted operand of stride zero has no say in the layout": (
        "return a / b, np.heaviside(b, a)",
        {"a": "array((20, 4, 5), 'f8', 'permuted')", "b": "array(a.shape, 'i1', 'repeated')"},
    ),
    "a small array that runs backwards rounds as in NumPy": (
        "return np.cbrt(a[::-1]), np.arctan2(r, a), np.cbrt(a.reshape(4, 4)[::-1, ::-1])",
        {"a": "array(16)", "r": "array(16, 'f8', 'reversed')"},
    ),
    "an output that runs backwards rounds as in NumPy": (
        "return np.cbrt(a, out=r)",
        {"a": "array(400)", "r": "array(400, 'f8', 'reversed')"},
    ),
    "an output that overlaps its operand rounds as in NumPy": (
        "return np.cbrt(a[1:], out=a[:-1])",
        {"a": "array(400)"},
    ),
    "an output between its operand's elements rounds as in NumPy": (
        "return np.cbrt(a[:, 0], out=a[:, 1])",
        {"a": "array((90, 2))"},
    ),
    "a call that raises inside a handler has a context": (
        """
        try:
            raise ValueError(2)
        except ValueError:
            np.reshape(a, 7)
        """,
        {"a": "array(3)"},
    ),
    "an exit that is taken often inside a handler keeps the exception": (
        """
        try:
            raise ValueError(2)
        except ValueError:
            a[np.arange(20) + n] += 1
        """,
        {"a": "array(20)", "n": "2", "EXITS": "'often'"},
    ),
    "a column whose width only the run knows has no say in a join's layout": (
        "return np.hstack([u[:, len(u) - n :], w.T[:, :-1]])",
        {"u": "array((19, 19))", "w": "array((19, 19))", "n": "1"},
    ),
    "a float scalar that no integer holds warns in astype": (
        "return x.astype(np.int32), y.astype(np.uint8)",
        {"x": "np.float64(-2.5)", "y": "np.float64(1e30)"},
    ),
    "a handled exception keeps no other value alive": (
        """
        try:
            raise ValueError(2)
        except ValueError:
            note(next(ticks(n), 1))
        """,
        {"n": "2"},
    ),
    "threads get the operands of a test that was made before their loop": (
        """
        n, x, t = len(v), np.zeros(len(v)), 1.0
        for i in range(1, n - 1):
            t = float(x[i])
            for j in range(n - 2, 0, -1):
                t = 0
            x[i] = t + v[i - 9]
        return x, t
        """,
        {"v": "array(40)"},
    ),
    "a running minimum that meets a NaN in its target warns": (
        "np.minimum.at(a, np.arange(3), 1.0)",
        {"a": "np.array([2.0, np.nan, 2.0])"},
    ),
    "a scatter checks its indices before it casts its values": (
        "a[np.arange(20) + 1] = b * 1e300",
        {"a": "array(20, 'f4')", "b": "array(20)"},
    ),
    "a reversed grid rounds as in NumPy, whatever it is fused with": (
        """
        u.T[:, ::-1][...] = np.abs(z[::-1, ::-1])
        return np.exp(w[::-1, ::-1]) + u[:, ::-1]
        """,
        {"u": "array((30, 30))", "w": "array((30, 30))", "z": "array((30, 30), 'c16')"},
    ),
    "a dict that grows in a graph break stops its loop": (
        """
        table = {"a": 1, "b": 2}
        for key, value in table.items():
            table.update(dict(enumerate(range(n))))
        """,
        {"n": "3"},
    ),
}


def program(body, inputs):
    """Capitals are globals, as in a random program."""
    parameters = ", ".join(filter(str.islower, inputs))
    lines = [f"global {name}" for name in inputs if name.isupper()]
    lines += [*(f"{name} = {value}" for name, value in inputs.items()), f"return [{parameters}]"]
    parts = {f"f({parameters})": textwrap.dedent(body), "call_0()": "\n".join(lines)}
    return "".join(
        f"def {head}:\n{textwrap.indent(text, '    ')}\n" for head, text in parts.items()
    )


@pytest.mark.parametrize(("body", "inputs"), CASES.values(), ids=CASES)
def test_it_behaves_as_in_plain_python(body, inputs):
    verdict = compare(program(body, inputs))
    assert verdict.difference is None
    assert verdict.compiles > 0
