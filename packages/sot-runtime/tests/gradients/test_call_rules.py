"""Every rule for a call of a real function, against finite differences and without compiling.

Many only serve arguments that the translator leaves to NumPy, which a program seldom has.
"""

import cmath
import contextlib
import copy
import math
import operator
import warnings

import numpy as np
import pytest
from finite_differences import slope
from test_rules import operands

from sot_runtime import GraphBreakError
from sot_runtime._grad.running import CALL_RULES, Note, Shadows, Site, apply_custom
from sot_runtime._grad.running.elementwise import OPERATORS
from sot_runtime._grad.running.moving import UPDATERS, as_function
from sot_runtime._grad.running.notes import leaves
from sot_runtime._grad.running.table import flat
from sot_runtime._native import _machine

# The names of callables, where a leading dot makes a method, and then the arguments to try.
SAMPLES = """
np.array np.asarray np.asanyarray np.ascontiguousarray np.asfortranarray np.copy .copy: F | z
np.array np.real_if_close: [x, y] | [[s, t], [t * 2, s * 3]]
np.float64 np.complex128 float .item: np.array(s)
list tuple .tolist: x
.astype: x, complex
complex: s, t
np.real np.imag np.angle: z | z[0]
cmath.phase: z[0]
getattr: z[0], "imag" | z[0], "real"
setattr: z, "real", x | z, "imag", s
np.full: 3, s
np.full_like: x, t
np.clip .clip: x, s, y | x, None, s
np.nan_to_num np.sinc np.unwrap np.vander np.unique sorted max min sum math.fsum math.prod: x
np.linspace np.logspace np.geomspace: s, t, 4 | s, t, 3, False
np.polyval: v, x | v, z
np.sum .sum np.mean .mean np.nansum np.nanmean np.var .var np.std .std np.prod .prod: A | T, (0, 2)
np.max .max np.min .min np.amax np.amin np.nanmax np.nanmin np.median np.cumsum .cumsum: A | A, 1
np.prod: x * np.arange(5) | x * mask
np.average: A | x, 0, y
np.quantile: A, 1 | A, 0, 0
np.percentile: A, 30 | A, 80, 0
np.diff: A, 2, 0
np.cov np.corrcoef: A | x, y
np.partition: x, 2
np.sort: A | A, None
np.block np.column_stack np.concatenate np.dstack np.hstack np.stack np.vstack: [x, y]
np.diag np.diagflat np.tril np.triu np.flip np.fliplr np.flipud np.rot90 .flatten np.trace .trace: F
np.diagonal .diagonal np.ravel .ravel np.squeeze .squeeze np.transpose .transpose: F
np.fft.fftshift np.fft.ifftshift: A
np.delete np.repeat .repeat np.resize np.roll np.take .take np.tile operator.getitem: x, 2
np.reshape .reshape: F, -1
np.broadcast_to: v, (2, 3)
np.moveaxis np.swapaxes .swapaxes: T, 0, 2
np.take_along_axis: x, i, 0
operator.getitem: A, (i, j)
.compress: x, mask
np.compress np.extract: mask, x
np.append: x, y
np.insert: x, 1, s
np.where: mask, x, s
np.choose: mask * 1, [x, y]
np.select: [mask], [x], s
np.pad: A, 1 | A, 2, "reflect"
np.meshgrid: x, v
operator.setitem np.put .put: x, i, y[i]
np.putmask np.place: x, mask, y
np.copyto: A, v
np.fill_diagonal .fill: S, s
np.put_along_axis: x, i, s, 0
.at: np.add, A, i, v | np.subtract, x, i, s
np.einsum: "ij,j", A, v | "ii,...i->...", S, B | "i,j", z, x
np.tensordot: T, B, np.int64(1) | T, A, ((1, 2), (0, 1))
np.dot .dot np.matmul operator.matmul: T, B | x, A | z, z * y
np.inner np.vecdot np.linalg.vecdot np.cross np.linalg.cross: A, v
np.outer np.vdot np.kron np.convolve: z, z * y | x, y
np.convolve: x, v, "same" | v, x, "valid"
np.linalg.multi_dot: [x, A, B]
np.linalg.solve: S, x | S + 1j * S.T, A
np.linalg.inv np.linalg.det np.linalg.pinv np.linalg.svdvals: S | S + 1j * S.T
np.linalg.slogdet np.linalg.cholesky np.linalg.eigvalsh np.linalg.eigh np.linalg.eigvals: S
np.linalg.matrix_power: S, -2 | S / 9, 3
np.linalg.pinv np.linalg.qr np.linalg.norm: A
np.linalg.lstsq: A, x | B, v
np.linalg.svd: A, False | B, False | A, True, False
np.linalg.norm: x, 3 | A, "nuc" | A, -2 | z, 1 | T, None, (1, 2)
np.polyfit: x, y, 2
np.fft.fft np.fft.ifft np.fft.rfft np.fft.irfft: x | A, 4, 0, "ortho" | x, 9
np.fft.fft2 np.fft.ifft2 np.fft.rfft2 np.fft.irfft2: A | A, (4, 5), (0, 1), "forward"
np.fft.fftn np.fft.ifftn np.fft.rfftn np.fft.irfftn: T | T, (-1, 4), (0, 1)
np.fft.fftfreq np.fft.rfftfreq: 6, s
_machine.array_of_numbers: [x[0], x[1]], 12
_machine.joined_arrays: [x, y], 12, 2, 1, True | [x, v], 12, 1, 0, False
"""
MODULES = {"np": np, "math": math, "cmath": cmath, "operator": operator, "_machine": _machine}


def samples():
    for line in SAMPLES.strip().splitlines():
        names, _, calls = line.partition(": ")
        for name in names.split():
            callee = name[1:] if name[0] == "." else eval(name, MODULES)
            yield from ((callee, arguments) for arguments in calls.split(" | "))
    for callee, ufunc in OPERATORS.items():
        is_real = getattr(callee, "__module__", "") == "math" or ufunc.nin == 2
        yield callee, ("s, t" if ufunc.nin == 2 else "s") if is_real else "z[0]"


def weights_for(result, seed=0):
    rng = np.random.default_rng(seed)
    draw = lambda like: rng.normal(size=np.shape(like))  # noqa: E731
    return [draw(each) + (1j * draw(each) if np.iscomplexobj(each) else 0) for each in result]


def evaluated(arguments, as_complex=False):
    given = operands(5, 3)
    if as_complex:
        given |= {name: x + 0.4j * np.cos(9 * x) for name, x in given.items() if leaves(x)}
    return eval(f"[{arguments}]", MODULES | given | {"z": given["x"] + 1j * given["y"]})


def takes_complex_numbers(callee, arguments):
    with warnings.catch_warnings(action="error"):
        try:
            as_function(callee)(*evaluated(arguments, as_complex=True))
        except (TypeError, ValueError, Warning):
            return False
    return True


@pytest.mark.parametrize(("callee", "arguments"), list(samples()))
def test_a_rule(callee, arguments):
    check_rule(callee, evaluated(arguments))


@pytest.mark.parametrize(
    ("callee", "arguments"), [each for each in samples() if takes_complex_numbers(*each)]
)
def test_a_rule_is_right_for_complex_numbers_or_refuses_them(callee, arguments):
    with contextlib.suppress(GraphBreakError):
        check_rule(callee, evaluated(arguments, as_complex=True))


def check_rule(callee, args):
    written = tuple(callee in UPDATERS and i == (callee == "at") for i in range(len(args)))

    def results(*args):
        result = as_function(callee)(*args)
        return args[written.index(True)] if any(written) else result

    def loss(*args):
        found = leaves(results(*args))
        return sum(np.vdot(w, each).real for w, each in zip(weights_for(found), found, strict=True))

    ours, shadows = copy.deepcopy(args), Shadows()
    note = Note(Site(callee, (), (True,) * len(args), written, True, False, ""), *ours)
    note.finish(result := results(*ours))
    for each, weight in zip(leaves(result), weights_for(leaves(result)), strict=True):
        shadows.add(each, weight)
    note.pull(shadows)

    for position, arg in enumerate(args):
        if not leaves(arg):
            continue
        # A direction that equalled the weights would hide a missing conjugate.
        (direction,) = weights_for([np.concatenate(arg, None) if type(arg) is list else arg], 1)
        parts = np.split(direction.ravel(), np.cumsum([np.size(x) for x in leaves(arg)]))
        found = sum(
            np.vdot(shadows.take(x), part).real
            for x, part in zip(leaves(ours[position]), parts, strict=False)
        )

        def along(distance, position=position, parts=parts):
            moved, steps = copy.deepcopy(args), iter(parts)
            moved[position] = _shifted(moved[position], steps, distance)
            return loss(*moved)

        expected = slope(along, [0.0], 0, 1.0, 1e-6)
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-6)


def _shifted(value, steps, distance):
    if isinstance(value, list):
        return [_shifted(each, steps, distance) for each in value]
    if not leaves(value):
        return value
    moved = value + distance * next(steps).reshape(np.shape(value))
    return (
        np.array(moved, order="F" if value.flags.fnc else "C")
        if isinstance(value, np.ndarray)
        else moved
    )


def test_every_rule_has_a_sample():
    # Compiled programs cover the first two, and single precision is too coarse for differences.
    others = {apply_custom, np.linalg.eig, np.float32}
    sampled = {callee for callee, _ in samples()} | others
    assert [
        c for c, rule in CALL_RULES.items() if c not in sampled and rule.function is not flat
    ] == []
