import itertools
import random
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import sot_guards as sg

LAYOUTS = ["C", "F", "ordered", "any", "unusable"]


def tensor(shape=(2, 3), dtype=np.dtype("f4"), **more):  # noqa: B008
    return SimpleNamespace(shape=shape, dtype=dtype, **more)


@pytest.mark.parametrize("kind", [sg.NumPyDtypeMatchGuard, sg.DtypeMatchGuard])
def test_each_dtype_matches_only_itself(kind):
    dtypes = ["l", "q", "f4", "<f8", ">f8", "U2", "U3", "M8[s]", "M8[ms]", "O", "i4,f4", "f4,i4"]
    for expected, actual in itertools.product(dtypes, repeat=2):
        assert kind(expected).check(np.zeros(1, actual)) == (expected == actual)
    assert not kind("f8").check(1.0)


@pytest.mark.parametrize("kind", [sg.NumPyArrayShapeMatchGuard, sg.ShapeMatchGuard])
def test_static_and_dynamic_sizes(kind):
    shapes = [(), (3,), (0, 3), (1, 3), (2, 3), (9, 3), (2, 4), (2, 3, 1)]

    def accepted(guard):
        return [shape for shape in shapes if guard.check(np.zeros(shape))]

    assert accepted(kind(())) == [()]
    assert accepted(kind((1, 3))) == [(1, 3)]
    assert accepted(kind((None, 3))) == accepted(kind((-7, 3))) == [(2, 3), (9, 3)]
    assert accepted(kind((-1, 3), min_non_specialized_number=1)) == [(1, 3), (2, 3), (9, 3)]
    assert not kind((3,)).check([1, 2, 3])


def test_only_the_general_guards_take_other_tensors():
    assert sg.ShapeMatchGuard([None, 3]).check(tensor([np.int64(5), 3]))
    assert not sg.ShapeMatchGuard([None, 3]).check(tensor(("n", 3)))
    assert not sg.ShapeMatchGuard([None, 3]).check(tensor((-1, 3)))
    assert not sg.ShapeMatchGuard([2]).check(tensor())
    assert sg.DtypeMatchGuard(np.float32).check(tensor())
    assert not sg.DtypeMatchGuard(np.float64).check(tensor(dtype=None))
    foreign = object()
    assert sg.DtypeMatchGuard(foreign).check(tensor(dtype=foreign))
    assert not sg.DtypeMatchGuard(foreign).check(tensor())
    assert not sg.NumPyDtypeMatchGuard("f4").check(tensor())
    assert not sg.NumPyArrayShapeMatchGuard((2, 3)).check(tensor())


def test_a_subclass_counts_as_an_ndarray():
    array = np.ma.zeros((2, 3))
    assert sg.NumPyDtypeMatchGuard("f8").check(array)
    assert not sg.NumPyArrayShapeMatchGuard((3, 2)).check(array)


def test_strides_and_writability():
    array = np.zeros((2, 3))
    assert sg.NumPyArrayStridesMatchGuard((24, 8)).check(array)
    assert not sg.NumPyArrayStridesMatchGuard((24, 8)).check(array.T)
    assert not sg.NumPyArrayStridesMatchGuard((24,)).check(array)
    assert sg.NumPyArrayWriteableMatchGuard().check(array)
    array.flags.writeable = False
    assert not sg.NumPyArrayWriteableMatchGuard().check(array)
    assert sg.NumPyArrayWriteableMatchGuard(False).check(array)


def test_array_values_compare_by_bits_in_any_layout():
    array = np.array([[0.0, np.nan], [2.0, 3.0]])
    guard = sg.NumPyArrayValueMatchGuard(array)
    assert guard.check(np.asfortranarray(array))
    assert not guard.check(array.T)
    assert not guard.check(array.ravel())
    assert not guard.check(array.view("i8"))
    array[0, 0] = -0.0
    assert not guard.check(array)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant != 63, reason="only x87 has padding")
def test_the_padding_of_a_long_double_is_ignored():
    a, b = np.ones(2, np.longdouble), np.ones(2, np.longdouble)
    a.view("u1")[-1], b.view("u1")[-1] = 1, 2
    assert sg.NumPyArrayValueMatchGuard(a).check(b)


def layout_by_definition(array):
    if not (array.flags.aligned and array.dtype.isnative):
        return "unusable"
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return "C" if array.flags.c_contiguous else "F"
    steps = [abs(step) for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    ordered = array.ndim == 1 or (all(steps) and steps == sorted(steps, reverse=True))
    return "ordered" if ordered else "any"


def test_layouts_follow_their_definition():
    rng, seen = random.Random(0), set()
    for _ in range(3000):
        rank = rng.randrange(4)
        shape = [rng.choice([0, 1, 2, 2, 3, 3]) for _ in range(rank)]
        strides = [rng.choice([-16, 0, 8, 8, 16, 24, 48]) for _ in range(rank)]
        dtype = np.dtype("f8") if rng.random() < 0.9 else np.dtype("f8").newbyteorder()
        array = np.ndarray(shape, dtype, np.zeros(128), rng.choice([256] * 9 + [257]), strides)
        layout = layout_by_definition(array)
        assert sg.array_layout(array) == layout
        assert [n for n in LAYOUTS if sg.NumPyArrayLayoutMatchGuard(n).check(array)] == [layout]
        seen.add(layout)
    assert seen == set(LAYOUTS)


@pytest.mark.parametrize(
    ("value", "unallocated"),
    [
        (tensor(), True),
        (tensor(("n", 3)), True),
        (tensor(is_deleted=lambda: True, __dlpack__=None), True),
        (tensor(is_meta=True, __dlpack__=None), True),
        (tensor(__cuda_array_interface__={"data": (0, False)}), True),
        (tensor(__cuda_array_interface__={"data": (4096, False)}), False),
        (tensor(is_deleted=lambda: False, __dlpack__=None), False),
        (tensor((0, 3), __cuda_array_interface__={"data": (0, False)}), False),
        *((value, False) for value in (np.ones(2), np.ones(0), np.float32(1), np.ndarray, 1, None)),
        (SimpleNamespace(shape=(2,)), False),
    ],
)
def test_tensors_without_storage(value, unallocated):
    assert sg.IsNotDenseTensorHoldAllocationMatchGuard().check(value) is unallocated


@pytest.fixture
def no_filters():
    with warnings.catch_warnings(), np.errstate(all="warn"):
        warnings.resetwarnings()
        yield


@pytest.mark.usefixtures("no_filters")
class TestErrorState:
    @pytest.mark.parametrize("mode", ["warn", "raise", "call", "log", "print"])
    def test_each_flag_and_mode(self, mode):
        for flag, bit in {"divide": 1, "over": 2, "under": 4, "invalid": 8}.items():
            with np.errstate(all="ignore", **{flag: mode}):
                assert sg.numpy_error_state() == (bit, mode != "warn")

    def test_interrupts_exactly_when_numpy_raises(self):
        rng, seen = random.Random(1), set()
        for _ in range(200):
            warnings.resetwarnings()
            for _ in range(rng.randrange(4)):
                category = rng.choice([Warning, RuntimeWarning, UserWarning])
                warnings.simplefilter(rng.choice(["error", "ignore", "always"]), category)
            with warnings.catch_warnings(record=True):
                try:
                    raised = not np.ones(1) / 0
                except RuntimeWarning:
                    raised = True
            assert sg.numpy_error_state() == (15, raised)
            seen.add(raised)
        assert seen == {True, False}

    def test_a_narrow_filter_may_raise_but_hides_nothing(self):
        warnings.filterwarnings("error", message="overflow")
        warnings.filterwarnings("ignore", module="elsewhere")
        assert sg.numpy_error_state() == (15, True)
        with np.errstate(all="ignore"):
            assert sg.numpy_error_state() == (0, False)

    def test_the_default_action_counts(self, monkeypatch):
        assert sg.numpy_error_state() == (15, False)
        monkeypatch.setattr(warnings, "defaultaction", "error")
        assert sg.numpy_error_state() == (15, True)

    def test_the_guard_follows_modes_filters_and_threads(self):
        guard = sg.NumPyErrorStateMatchGuard()
        with np.errstate(all="warn"):
            assert guard.check(None)
        with np.errstate(over="ignore"):
            assert not guard.check(None)

        answers = []

        def elsewhere():
            np.seterr(all="raise")
            answers.append(guard.check(None))

        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        assert answers == [False]
        assert guard.check(None)
        warnings.simplefilter("error")
        assert not guard.check(None)
