"""Every derivative rule against finite differences."""

import cmath
import math

import numpy as np
import pytest
import scipy.special as special
from finite_differences import agrees, mixed

import sot_runtime as sot
from sot_infermeta import OpCategory, all_ops
from sot_runtime._grad.activity import CARRYING_OPS
from sot_runtime._grad.partials import PARTIALS, SPECIAL_PARTIALS
from sot_runtime._grad.rules import CONSTANT_OPS, RULES
from sot_runtime._translate.core.registry import FUNCTIONS, Rule, Rules
from sot_runtime._translate.core.values import Traced

NAMES = {"np": np, "math": math, "cmath": cmath, "special": special, "mixed": mixed, "sot": sot}


def operands(n, m):
    rng = np.random.default_rng(n)

    def values(*shape):  # apart from each other, so that no step crosses a kink
        count = math.prod(shape)
        return (0.15 + 0.7 * (rng.permutation(count) + rng.uniform(0.3, 0.7)) / count).reshape(
            shape
        )

    return {
        "s": 0.3713,
        "t": 0.8239,
        "x": values(n),
        "y": values(n) + 0.3 / n,
        "v": values(m),
        "A": values(n, m),
        "B": values(m, n),
        "F": np.asfortranarray(values(n, m)),
        "S": values(n, n) + 2 * np.eye(n) * np.arange(1, n + 1),
        "T": values(2, n, m),
        "i": rng.integers(-n, n, 2 * n),
        "j": rng.integers(0, m, 2 * n),
        "mask": np.arange(n) % 3 != 1,
    }


def check(source, sizes):
    """The last line of `source` is an expression. Names come from `operands`."""
    given = operands(*sizes)
    used = [name for name in compile(source, "", "exec").co_names if name in given]
    *body, last = source.split("; ") if "\n" not in source else source.splitlines()
    lines = [f"def f({', '.join(used)}):", *body, f"return mixed({last})"]
    namespace = dict(NAMES)
    exec("\n    ".join(lines), namespace)
    agrees(namespace["f"], *(given[name] for name in used), step=1e-6)


UNARY = [f"np.{name}" for name, each in PARTIALS.items() if len(each) == 1]
BINARY = [f"np.{name}" for name, each in PARTIALS.items() if len(each) == 2 and name != "ldexp"]
UNARY += [f"special.{name}" for name, each in SPECIAL_PARTIALS.items() if len(each) == 1]
MATH = """acos asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs log log10
log1p log2 sin sinh sqrt tan tanh"""

ELEMENTWISE = [
    *(f"{f}(x{' + 1' * ('cosh' in f)}) * {f}(s{' + 1' * ('cosh' in f)})" for f in UNARY),
    *(f"{f}(A, v + 0.013) * {f}(s, t) + {f}(s, v)" for f in [*BINARY, "special.xlogy"]),
    " + ".join(f"math.{name}(s)" for name in MATH.split()) + " + math.acosh(1 + s)",
    "math.atan2(s, t) + math.copysign(s, -t) + math.fmod(t, s) + math.pow(s, t) + math.hypot(s, t)",
    "s / t - s * t + t % s + s**t + abs(-s) + min(s, t) * max(s, t) + t // s + x[0] ** x[1]",
    "np.ldexp(x, i[: len(x)])",
    "np.where(x > y, x * s, y) + np.where(mask, s, 1.0) + (s if s > t else t)",
    "np.clip(x, s, t) + x**2 + x**0.5 + x**3 + 2**x + np.floor(3 * x) + np.round(y)",
    "x.astype(np.longdouble).astype(float) * float(x[0])",
    "np.linspace(s, t, 7) + np.arange(s, 6.5)",
    "np.full(3, s) * np.full_like(x, t)[:3]",
    "np.array([s, t * s, x[0]]) * np.asarray(s) + np.array(t) ** 2",
]

REDUCTIONS = [
    *(
        f"np.{f}(A) + np.{f}(A, 0) * np.{f}(F, axis=1)[:2].sum()"
        f" + np.{f}(T, (0, 2), keepdims=True)[0, 0]"
        for f in ("sum", "mean", "max", "min", "var", "std")
    ),
    "np.prod(x + 0.5) + np.prod(A + 0.5, 0)",
    "np.prod(x * mask + 0.0 * s) + np.prod(x[:3] - np.array([0, 1, 0]) * 0.0)",
    "A[::2, ::2].sum() + A.sum(0, where=A > 0.4, initial=s) + A.T.max(1, initial=0.1)",
    "np.logaddexp.reduce(A, 1) + np.hypot.reduce(x)",
    "np.cumsum(A, 0) + np.cumprod(A + 0.5, 1) + np.maximum.accumulate(A)"
    " + np.minimum.accumulate(v)",
    "np.add.reduceat(x, np.array([0, 2, 1]))",
    "np.linalg.norm(x) + np.linalg.norm(A, axis=0) + np.linalg.norm(x, 1) + np.linalg.norm(x, 3)",
    "np.linalg.norm(x, np.inf) + np.linalg.norm(A, 'nuc') + np.linalg.norm(A, 2)"
    " + np.linalg.norm(F)",
    "np.median(x) + np.percentile(A, 30, axis=0) + np.quantile(A, 0.6)",
    "np.nansum(A, 0) + np.nanmean(x) + np.nanmax(x) + np.nanmin(x) + np.average(x, weights=y)",
    "np.trapezoid(y, x) + np.diff(A, 2, 0).sum() + np.ptp(x) + np.gradient(x)",
    "sum(list(x)) + math.fsum(list(y)) + math.prod([s, t])",
    "np.cov(A)",
    "np.corrcoef(x, y) + np.cov(x, y, ddof=0) + np.corrcoef(A, rowvar=False)[0, 1]",
    "np.partition(x, 3)[3] + np.unique(y) + sorted(x)[2] * max(y)",
]

MOVES = [
    "A[1:, ::2].T * A[0, 1] + A[-1, ::-1][:1, None]",
    "A.reshape(-1)[1:] * F.reshape(-1)[:-1] + F.T.reshape(-1)[1:]"
    " + T.transpose(2, 0, 1).ravel()[0]",
    "np.broadcast_to(v, A.shape)[1:] * np.broadcast_to(x[:, None], A.shape)[:-1]",
    "np.diag(S) * np.trace(S) / 1000 + np.diag(x) + np.tril(S) + np.triu(S, 1)",
    "np.lib.stride_tricks.sliding_window_view(A, 3, 0) ** 2",
    "x[i] * A[i, j] + np.take(A, j, 1).sum(0) + A[i.reshape(2, -1)].sum()",
    "x[mask].sum() + A[mask] * A[A > 0.5].sum()",
    "x[mask] * y[x > -1][mask]",
    "np.roll(A, (1, -2), (0, 1)) * np.flip(A) + np.sort(A) + np.sort(A, 0)",
    "np.concatenate([x, y * s]) + np.stack([x, y], 1).ravel() + np.tile(x, 2) + np.repeat(y, 2)",
    "np.repeat(A, np.arange(len(A)), 0)",
    "np.pad(A, 1) + np.pad(A, 1, 'edge') + np.pad(A, 1, 'reflect') + np.pad(A, 1, 'wrap')",
    "np.bincount(j, x[i])",
    "np.interp(y * 1.3 - 0.1, np.sort(x), y) + np.interp(s, np.sort(x), y)",
    "np.delete(x, 1) + np.insert(y, 1, s)[2:] + np.append(x, t)[2:] + np.rot90(S)[0, 1:]",
    "np.take_along_axis(A, np.argsort(A, 1), 1) + np.select([A > 0.5], [A * A], s)",
    "np.block([[S, S], [S.T, S]]) + np.fft.fftshift(np.resize(x, 2 * len(x)))",
    "a, b = np.meshgrid(x, v); a * b",
    "a, b = np.split(np.concatenate([x, y]), 2); a * b",
    "np.convolve(x, v[:3], 'same') + np.correlate(x, y, 'full')[: len(x)]"
    " + np.convolve(y, x, 'valid')",
    "np.logspace(s, t, 3) + np.geomspace(s, t, 3) + np.vander(x, 3) + np.unwrap(9 * x)[-1]",
    "np.fft.fftfreq(8, s) + np.fft.rfftfreq(14, t)",
    "np.polyval(v, x) + np.sinc(x) + np.nan_to_num(y)",
]

WRITES = [
    "x[1:] += x[:-1] * s; x[0] = x[1] * y[0]; x *= y; x",
    "A[:] = v; A[1] = s; A[:, 1] *= x; A",
    "F[1:] = F[:-1] * A[1:]; F.T[0] += x; F",
    "x[i] = x[i] * y[i] * np.arange(len(i)); x",
    "A[i, j] += x[i]; A[i] = v * s; A[i[:1]] = s; A",
    "np.add.at(A, i, v); np.subtract.at(x, i, y[i]); A[:, 0] * x",
    "np.maximum.at(x, i, y[i]); np.minimum.at(v, j, s); x * v[0]",
    "x[mask] = y[mask] ** 2; A[A > 0.5] = s; A[mask] *= v; A[:, 0] * x",
    "np.multiply(x, y, out=x); np.exp(x[::-1], out=y); np.copyto(x, y * x); x.fill(x.sum()); x * y",
    "np.fill_diagonal(S, x); np.put(y, [0, 2], [s, t]); np.putmask(x, mask, y); S @ x",
    "np.cumsum(x, out=y); np.dot(S, y, x); x * y",
    "b = F.reshape(-1); b *= 2 * s; c = A[1:].T.reshape(-1); c[0] = t; F * A + b[0] + c[1]",
    "z = np.zeros(()); z += s; z *= t; z * x",
]

ALGEBRA = [
    "(A @ B @ x) * (x @ y) + (x @ A) @ B + np.dot(F, v)",
    "T @ B + (T @ v)[:, None] + A @ T.transpose(0, 2, 1) + (x @ T).sum()",
    "np.outer(x, v) + np.kron(x, v).reshape(A.shape) + np.tensordot(T, S, (1, 0))[0].T"
    " + np.vdot(A, F)",
    "np.einsum('ij,jk->ik', A, B) + np.einsum('ii', S) + np.einsum('...ij,j', T, v)[0]"
    " + np.einsum('ii->i', S)",
    "np.einsum('aij,ij,i->a', T, A, x, optimize=True) + np.einsum('ij->', A)",
    "np.dot(T, B).sum(0) + np.inner(T, A)[0] + np.linalg.multi_dot([A, B, S, x]) + np.vecdot(A, v)",
    "np.kron(F, A[:2]) + np.linalg.eig(S)[0].real.max() + np.polyfit(x, y, 2)[0]",
    "np.cross(A[:, :3], v[:3])",
    "np.linalg.solve(S, x)[:, None] + np.linalg.solve(S, A)"
    " + np.linalg.solve(np.stack([S, S.T]), A)",
    "np.linalg.inv(S) + np.linalg.det(S / len(S)) + np.linalg.slogdet(S)[1]"
    " + np.linalg.cholesky(S)",
    "np.linalg.det(np.stack([S, S.T]) / len(S)) + np.linalg.slogdet(np.stack([S, S * S]))[1]",
    "np.linalg.matrix_power(S / 9, 3) + np.linalg.matrix_power(S, -2)"
    " + np.linalg.cholesky(S, upper=True)",
    "w, V = np.linalg.eigh(S); V * V * w + np.linalg.eigvalsh(S, 'U')"
    " + np.linalg.eigvals(S).real.max()",
    "U, w, V = np.linalg.svd(A, full_matrices=False); (U * w**2) @ V + np.linalg.svdvals(A)[0]",
    "q, r = np.linalg.qr(A); q * q + r[0] ** 2 + np.linalg.svd(B, compute_uv=False)",
    "w, rest, _, _ = np.linalg.lstsq(A, x); w * rest + np.linalg.pinv(A) @ y"
    " + np.linalg.pinv(B)[0]",
]

COMPLEX = [
    "np.fft.fft(x) * np.fft.ifft(y * 1j, norm='ortho') + np.fft.fft(x, 2 * len(x))[::2]",
    "np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(y), len(x)) + np.fft.irfft(np.fft.rfft(x, 4), 3)[0]",
    "np.fft.irfft(x + 1j * y) + np.fft.irfft(x * (1 + 2j), 4 * len(x))[0]",
    "np.fft.irfft2(np.fft.rfft2(A) ** 2, A.shape) + np.abs(np.fft.fftn(T))[0]"
    " + np.fft.ifft2(F).imag",
    "np.fft.rfftn(T[::-1].T).sum(2) + np.fft.fft(F, 7, 0)[0, 0]"
    " + np.fft.irfftn(F * 1j, norm='forward')[0, 0]",
    "z = x + 1j * y; np.exp(z) / z + np.sqrt(z) * z.conj() + abs(z) + np.angle(z)"
    " + np.log(z) + z**2",
    "z = x + 1j * y; z[0] = z[1] * z[2] + complex(s, t); z[mask] *= s; z[i].sum() * z + z.mean()",
    "z = complex(s, t); w = cmath.exp(z * z / (1 + z)); w.real * abs(w) + cmath.phase(w) + x * w",
    "Z = S + 1j * S.T; np.linalg.solve(Z, x) + Z @ y + np.linalg.inv(Z)[0] + np.vdot(Z[0], Z[1])",
    """z = np.zeros(len(x), complex)
for k in range(1, 40):
    z[k % 3] = np.exp(z[k % 2] * complex(s, t) / 4) * np.sqrt(z[2] + 1) / 2 + x[k % 3]
z""",
    "Z = T + 1j * T[::-1]; (A * 1j + 1) @ Z.mT + (Z @ (v + 1j))[..., None]"
    " + (x * 1j) @ Z[0] @ Z[1].T",
    "w, V = np.linalg.eigh(S + 1j * (S - S.T)); abs(V) * w + np.sinc(x + 1j * y)",
    "z = x * 1j; z.real = y; z.imag *= s; np.where(mask, z, 1j) * np.real(z) * np.imag(z)",
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *MOVES, *WRITES, *ALGEBRA, *COMPLEX]


@pytest.mark.parametrize("source", CASES, ids=lambda source: source[:48])
def test_on_arrays_of_run_time_size(source):
    check(source, (19, 17))


@pytest.mark.slow
@pytest.mark.parametrize("source", CASES, ids=lambda source: source[:48])
def test_on_small_arrays(source):
    check(source, (5, 3))


def test_a_power_of_single_precision_scalars():
    found = sot.grad(lambda a, b: a**b, (0, 1))(np.float32(2), np.float32(3))
    assert found == pytest.approx((12, 8 * math.log(2)))


@pytest.mark.parametrize(("op", "plain"), [("py_min", min), ("py_max", max)])
def test_ops_that_the_translator_emits_only_for_ints(monkeypatch, op, plain):
    def emit(t, a, b):
        return Traced(t.emit(op, t.operand(a), t.operand(b)))

    monkeypatch.setitem(FUNCTIONS, id(plain), Rules([Rule(emit, lazy=False, fallback=False)]))
    by_both = sot.grad(lambda a, b: 3 * plain(a, b), (0, 1))
    assert by_both(1.0, 2.0) == by_both(2.0, 1.0)[::-1] == ((3, 0) if plain is min else (0, 3))
    assert by_both(2.0, 2.0) == (1.5, 1.5)


def test_every_op_has_a_rule_or_needs_none():
    views = {op.name for op in all_ops() if op.category is OpCategory.VIEW}
    groups = [
        set(RULES),
        CONSTANT_OPS,
        {*CARRYING_OPS, "call"},
        {*views, "read_only", "reinterpret"},
        {"fetch"},  # no translation has one
    ]
    assert sorted(name for group in groups for name in group) == [op.name for op in all_ops()]
