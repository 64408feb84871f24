"""Arguments for which NumPy's own code does something other than the plain formula."""

import numpy as np
import pytest
from array_harness import agree, sample

VECTOR, MATRIX, MASK = sample(300), sample(3, 4), np.array([True, False, False, False])
TIE = 2**53 + 2**29 + 1  # as a float64, it lies halfway between two float32


@pytest.mark.parametrize(
    ("source", "array", "number"),
    [
        ("np.triu(a, b)", MATRIX, np.uint64(3)),
        ("np.tril(a, b)", MATRIX, np.int8(-128)),
        ("np.diag(a[:100], b)", VECTOR, np.int8(100)),
        ("np.tile(a[:2], (1, b))", VECTOR, np.int8(100)),
        ("np.split(a, np.int8(2))", VECTOR, None),
        ("windows(a, b)", VECTOR, np.int8(100)),
        ("np.tensordot(a, a.T, np.uint8(1))", MATRIX, None),
    ],
)
def test_a_short_or_unsigned_integer_wraps_inside_numpy(source, array, number):
    agree(source, array, number, native=False)


@pytest.mark.parametrize("number", [1, np.int32(1), np.int64(1)])
def test_other_integers_stay_compiled(number):
    agree("np.triu(a, b), np.diag(a[0], b), np.tile(a, (2, b)), windows(a[0], b)", MATRIX, number)


@pytest.mark.parametrize("dtype", ["c8", "c16", "f2"])
def test_take_gives_one_complex_or_half_number(dtype):
    agree("np.take(a, b), a.take(b), a[0].take(b, 0)", MATRIX.astype(dtype), 2, native=False)
    agree("np.take(a, b, 0)", MATRIX.astype(dtype), 2)


@pytest.mark.parametrize("number", ["c", TIE])
def test_an_int_that_numpy_puts_in_an_array_is_rounded_once(number):
    source = f"np.where(b, a, {number}), np.select([b], [a], {number})"
    agree(source, sample(4, dtype="f4"), MASK, TIE)
    agree(f"np.pad(a, 1, constant_values={number})", np.ones(4, "c8"), None, TIE)


def test_an_argument_is_read_while_it_is_written():
    agree("np.copyto(a, a[::-1], where=a[::-1])", ~MASK, native=False)
    agree("np.copyto(a[1:], True, where=a[:-1])", MASK, native=False)
    agree("np.ptp(a, axis=0, out=a[0])", MATRIX, native=False)
    agree("np.copyto(a, False, where=a), np.copyto(a, True, where=b)", MASK, ~MASK)
    agree("np.ptp(a, axis=0, out=b)", MATRIX, np.empty(4))


def test_the_stride_of_a_single_row_decides_the_layout_of_a_larger_likeness():
    agree("np.zeros_like(a[:1], shape=(2, 3))", np.asfortranarray(MATRIX), native=False)
    agree("np.zeros_like(a[:1], shape=(2, 3)), np.zeros_like(a[:, ::2], shape=(2, 3))", MATRIX)


def test_an_open_mesh_of_one_vector_is_a_new_view():
    agree("np.ix_(a)", np.arange(3))


@pytest.mark.parametrize(
    "source", ["np.unravel_index(a, (b, b))", "np.unravel_index(2, 2 * (2**40,))"]
)
def test_a_shape_too_large_to_unravel_raises(source):
    agree(source, 2, 2**40, native=False)


@pytest.mark.parametrize("name", ["a", "i4,("])
def test_only_numpy_complains_of_a_dtype_name(name):
    agree(f"np.zeros(3, dtype={name!r})", native=False)
