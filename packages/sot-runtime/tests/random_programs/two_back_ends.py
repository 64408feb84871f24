"""Lets one compiled function run either as native code or on the reference interpreter."""

import contextlib
from unittest import mock

from sot_runtime._execute import compiler
from sot_runtime._walk.walker import _exit_maker
from sot_sir import Left, interpret

__sot_hidden__ = True


class BackEnds:
    """While installed, every program that is compiled obeys `interprets`."""

    def __init__(self):
        self.interprets = False
        self.interpreted = 0  # runs

    @contextlib.contextmanager
    def installed(self):
        compile_native = compiler.compile_program

        def compile_both(ir, factory, *others):
            native = compile_native(ir, factory, *others)

            def either(*inputs):
                return self._interpret(ir, inputs, factory) if self.interprets else native(*inputs)

            either.keep = native.keep
            return either

        with mock.patch.object(compiler, "compile_program", compile_both):
            yield self

    def _interpret(self, ir, inputs, factory):
        self.interpreted += 1
        try:
            (result,) = interpret(ir, inputs, factory)
        except Left as left:
            result = _exit_maker(left.snapshot)(*left.values)
            result.error = left.error
        return result
