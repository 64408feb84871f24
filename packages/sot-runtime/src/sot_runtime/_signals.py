"""The places at which the runtime's own code can be interrupted.

It runs with signals held, so that Ctrl-C can neither tear its state nor pass by the handlers of
the frames that it has taken apart.
"""

from __future__ import annotations

from sot_runtime._native import _frames

__sot_hidden__ = True


class Interruption(BaseException):
    """Carries what a signal's handler raised past the code that catches the compiler's faults."""

    def unwrap(self) -> BaseException:
        error: BaseException = self.args[0]
        self.args = ()  # or the traceback and this object would keep each other alive
        return error


def allow_interruption() -> None:
    try:
        _frames.handle_signals()
    except BaseException as error:
        raise Interruption(error) from None
