"""What programs spend their time on must give NumPy's bits, and not by a mere call of NumPy."""

import numpy as np
import pytest
from array_harness import agree_on_each, sample

RNG = np.random.default_rng(0)
OPERANDS = {
    "x": sample(40),
    "y": sample(40, seed=1),
    "up": np.sort(sample(40)),
    "v": sample(3),
    "f4": sample(40, dtype="f4"),
    "u1": sample(40, dtype="u1"),
    "i": RNG.integers(0, 18, 40),
    "j": RNG.integers(0, 18, 40),
    "k": sample(40, dtype="?"),
    "m": sample(20, 30),
    "mask": sample(20, 30, dtype="?", seed=1),
    "fortran": sample(30, 20).T,
    "strided": sample(40, 90)[::-2, ::3],
    "cube": sample(18, 19, 20),
    "z": sample(40) + 1j * sample(40, seed=2),
    "zz": (sample(20, 30) - 1j * sample(20, 30, seed=2)).astype("c8"),
    "half": sample(40, dtype="f2"),
    "cell": np.array(2.5),
    "whole_cell": np.array(2),
    "n": 3,
    "r": 1.5,
}

# The operands that a statement writes are copies. Semicolons separate the cases.
FORMS = {
    "ufuncs": """x + y * 2; i // 3 % 4; x < y; k & ~k; u1 << 2 | u1; np.logical_xor(x, k)
        np.add(x, y, out=x); np.divide(i, j, out=x, where=j > 0); np.add(i, j, dtype=float)
        np.divmod(x, y); v + [1, 2, 3]; (1, r, 3) * v; np.exp([r, n]); z * z; half + half
        np.add(x, y, dtype="f4"); np.multiply(x, r, out=i, casting="unsafe")
        np.add(i, j, out=y, where=k, dtype=float); np.subtract.outer(x, [1, 2])""",
    "choices": """np.where(k, x, 0); np.where(k, z, 0); np.clip(x, 0, r); np.clip(fortran, 0, 1)
        np.clip(x, y, 99); np.clip(1.5, r, 2); np.select([k, x > 1], [x, 1], 2); np.nan_to_num(x)
        np.isclose(r, x[0]); np.isposinf(x); np.polyval(v, x); np.polyval([1, 2], r)
        np.sinc(f4 * k); np.sinc(r); np.sinc(r * 0)""",
    "casts": """x.astype("f4"); x.astype(float, copy=False); np.astype(i, "i1"); x.astype(complex)
        fortran.astype("f4", order="C"); np.round(x, 2); fortran.round(); np.round(x, 1, out=y)
        np.floor(x); np.rint(f4); x.view("i8"); x[0].astype("f4"); x[1].round(1); x.item(3)
        np.round(i); bool(x[:1] > 0)""",
    "totals": """x.sum(); m.prod(0); m.max(1, keepdims=True); mask.any(0); np.count_nonzero(m)
        x.sum(where=k, initial=1); m.min(0, where=mask, initial=r); m.sum(0, out=m[0])
        cube[::2].sum((0, 2)); cube.T.sum((0, 1)); strided.sum(); f4.sum(dtype=float)
        np.subtract.reduce(x); np.logaddexp.reduce(m); np.nansum(fortran, 1); np.nanmax(m, 0)""",
    "statistics": """m.mean(0); strided.var(1); fortran.std(ddof=1); m.mean(1, where=mask)
        np.nanmean(x); np.nanstd(m, 0); np.average(x, weights=y); np.ptp(m, 1); m.argmax(1)
        fortran.argmin(); np.nanargmax(m, 0, keepdims=True)""",
    "norms": """np.linalg.norm(x); np.linalg.norm(strided); np.linalg.norm(m, axis=1)
        np.linalg.norm(m, 1); np.linalg.norm(x, np.inf); np.linalg.norm(m, 3, 0, True)
        np.linalg.vector_norm(m); np.linalg.matrix_norm(cube)""",
    "scans": """x.cumsum(); fortran.cumsum(0); np.cumprod(v); np.nancumsum(m, 1); np.diff(x, 2)
        np.maximum.accumulate(x); np.diff(fortran, prepend=0); np.ediff1d(m); np.gradient(m, r)
        np.gradient(x, edge_order=2); np.trapezoid(x, y)""",
    "tables": """np.multiply.outer(x, v)
        np.add.at(x, i, y); np.maximum.at(i, j, 3); np.minimum.at(x, j, y)
        np.add.at(m, (i, j), 1.0); np.bincount(i, x, 5); np.searchsorted(up, y, "right")
        np.searchsorted(up, r, sorter=np.arange(40)); np.interp(x, up, y)""",
    "reads": """m[1:, ::-2]; m[None, ..., n]; x[i]; m[i[:, None], j]; m[np.ix_(i, j)]; m[mask]
        cube[i, :, j]; fortran[mask]; m[k[:20], 2:]; x[[1, 2]]; np.take(m, i, 1); np.nonzero(mask)
        np.take(x, i * 9, mode="wrap"); x.take(i * 9, mode="clip", out=y); np.compress(k, x)
        np.triu(m); np.tril(cube, -n); np.unravel_index(m.argmax(), m.shape)
        m[range(20), i[:20]]; x[range(n, 0, -2)]""",
    "writes": """m[1:, n] = r; m[..., None, ::2] *= 2; x[i] = y; x[i] += 1; m[mask] = fortran[mask]
        x[k] = 0; cube[i, :, j] = 1; np.copyto(x, y, where=k); np.copyto(m, m[0])
        np.putmask(x, k, y); np.fill_diagonal(m, r); m.fill(n)""",
    "views": """m.reshape(-1, 10); fortran.reshape(6, -1, order="F"); fortran.reshape(-1); m.mT
        np.moveaxis(cube, 0, -1); strided.ravel(); fortran.ravel("K"); m.flatten("F"); np.flip(m, 1)
        np.broadcast_to(v, (n, 3)); np.roll(m, (1, n), (0, 1)); np.roll(fortran, 1, 0); np.rot90(m)
        np.rot90(m, 3); windows(x, n); np.hsplit(m, 2); np.atleast_3d(m)""",
    "padding": """np.pad(m, 1); np.pad(fortran, n, "edge"); np.pad(m, 2, "reflect")
        np.pad(m, 1, constant_values=((1, 2), (r, 4))); np.pad(x, (1, n), "wrap")
        np.pad(m, 2, "symmetric", reflect_type="odd"); np.pad(m, 1, "mean"); np.pad(i, 1, "mean")
        np.pad(m, (1, 2), "maximum")""",
    "joins": """np.concatenate([x, i]); np.concatenate([fortran, fortran]); np.stack([m, m], -1)
        np.stack([fortran, fortran]); np.hstack([strided.T, m.T]); np.vstack([x, y], dtype="f4")
        np.concatenate([v, v], out=x[:6]); np.block([[m, m], [m, m]]); np.r_[r, 1, 0:n, 0:1:3j, x]
        np.c_[x, i]; np.tile(fortran, 2); np.repeat(x, i); m.repeat(i[:30], 1); np.repeat(v, n)
        np.meshgrid(x, v); np.meshgrid(x, v, sparse=True)""",
    "creation": """np.zeros((n, 4), order="F"); np.ones_like(fortran)
        np.zeros_like(cube.swapaxes(0, 1)); np.empty_like(x).shape; np.ndarray((n, 2), "f4").shape
        np.zeros_like(m, shape=(2, n)); np.full((n, 3), v); np.array([[r, 1], [2, x[0]]])
        np.array([]); np.array(range(n)); np.array(x, ndmin=2); m.copy("F"); np.asfortranarray(m)
        np.ascontiguousarray(fortran, "f4"); np.arange(n); np.linspace(0, r, n); np.eye(n)
        np.linspace(0, r, n, retstep=True, dtype="f4")""",
    "complex structure": """z.real * z.imag; zz.imag; np.angle(z); zz.shape; len(z); zz.T; zz[3]
        zz.reshape(-1); z[i]; z[k]; z[i] = z + 1; zz[1] = 2j; z[k] = r; z.real[:] = 0; z.copy()
        np.roll(z, 1); np.concatenate([z, x]); np.zeros(n, complex); np.ones_like(zz); np.pad(z, 1)
        np.diff(z); np.tile(half, 2); np.asarray(x, complex)""",
    "complex products": """zz @ zz.T; zz[:3, :3] @ zz[:3, 3:6]; zz[::2, ::3] @ zz[0, :10]
        z[:20] @ z.reshape(20, 2); np.matmul(z.reshape(2, 4, 5), z[:10].reshape(5, 2))
        np.multiply(z, z, z); np.add(z, x, z)""",
    "complex totals": """zz.sum(0); zz.T.mean(1); zz[:, :3].prod(1); z.cumsum()
        z.sum(keepdims=True); np.linalg.norm(zz); half.sum(keepdims=True)""",
    "no axes": """cell * x; cell + cell; whole_cell * 2; cell**2; np.exp(cell); cell.sum(); cell[()]
        float(cell); cell.item(); cell.shape; x[whole_cell]; x[0] = cell; cell += 1; cell[...] = r
        np.array(r); np.asarray(n, float) * x; np.where(r > 1, r, 2); np.where(k, cell, x)
        np.zeros_like(r); np.ndim(np.asarray(r)); not cell
        x[:1].squeeze(); m[:1, :1].squeeze() * 2""",
}


@pytest.mark.parametrize("topic", FORMS)
def test_common_forms_are_generated_and_exact(topic):
    cases = FORMS[topic].replace("\n", ";").split(";")
    agree_on_each([case.strip() for case in cases], OPERANDS)


def test_a_call_of_numpy_is_noticed():
    with pytest.raises(AssertionError, match=r"np\.median"):
        agree_on_each(["x + 1", "np.median(x)"], OPERANDS)
