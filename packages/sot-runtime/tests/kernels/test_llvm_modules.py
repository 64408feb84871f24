"""Compiling LLVM text."""

import ctypes
import math

import pytest

from sot_runtime._lower.llvm import compile_module
from sot_runtime._native import _frames, _machine


@pytest.mark.parametrize("optimize", [False, True])
def test_modules_reach_libm_python_and_the_runtime(optimize):
    text = """
        declare double @cos(double)
        declare ptr @PyFloat_FromDouble(double)
        declare void @sot_launch()
        declare void @sot_poll()
        define ptr @boxed_cosine(double %x) {
          %y = call double @cos(double %x)
          %object = call ptr @PyFloat_FromDouble(double %y)
          ret ptr %object
        }
        define ptr @pick(i1 %first) {
          %address = select i1 %first, ptr @sot_launch, ptr @sot_poll
          ret ptr %address
        }
    """
    module = compile_module(text, ["boxed_cosine", "pick"], optimize=optimize)
    cosine = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_double)(module.addresses["boxed_cosine"])
    pick = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_bool)(module.addresses["pick"])
    assert cosine(0.3) == math.cos(0.3)
    assert (pick(True), pick(False)) == (
        _machine.SYMBOLS["sot_launch"],
        _frames.SYMBOLS["sot_poll"],
    )


@pytest.mark.parametrize(
    "text",
    [
        "define nonsense",
        "define i64 @f() {\n %a = add i64 %b, 1\n %b = add i64 1, 1\n ret i64 %a\n}",
        "declare void @sot_absent()\ndefine void @f() {\n call void @sot_absent()\n ret void\n}",
    ],
    ids=["unparsable", "invalid", "unresolved"],
)
def test_bad_text_raises(text):
    with pytest.raises(RuntimeError):
        compile_module(text, ["f"], optimize=True)
