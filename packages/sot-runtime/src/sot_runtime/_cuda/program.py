"""An optimised IR as a program for the GPU, with the exits of one for the CPU.

The host walks the blocks and keeps the scalars and the views. Array statements become launches,
which the device works through meanwhile.
"""

from __future__ import annotations

from typing import Any

from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_runtime._queries import is_array
from sot_runtime._walk.steps import Step
from sot_runtime._walk.walker import Walker
from sot_sir import Statement, StatementIR, StatementIRFactory

from .codegen import ptx
from .replay import Replayer, may_replay
from .scalar_loops import ScalarLoop, ScalarLoops
from .session import Session, current
from .steps import StepMaker

__sot_hidden__ = True


class Program(Walker):
    def __init__(
        self, ir: StatementIR, factory: StatementIRFactory, policy: FloatPolicy, options: Options
    ) -> None:
        super().__init__(ir, factory, policy)
        self._launched: dict[str, None] = {}
        self._scalar_loops = {
            header: ScalarLoop(self._flow, loop, self._slots, factory, options)
            for header, loop in self._flow.loops.items()
            if ScalarLoop.fits(self._flow, loop)
        }
        self._replayable = {
            header
            for header, loop in self._flow.loops.items()
            if header not in self._scalar_loops and may_replay(self._flow, loop)
        }

    def _step(self, statement: Statement, policy: FloatPolicy) -> Step:
        return StepMaker(self._factory, self._slots, policy).step(statement)

    def __call__(self, *inputs: object) -> Any:
        session, values = current(), self._blank.copy()
        with session.gpu.lock:
            session.gpu.driver.activate()
            session.queue.launched = self._launched
            for slot, (symbol, value) in enumerate(zip(self._ir.inputs, inputs, strict=True)):
                values[slot] = value
                if is_array(symbol):
                    session.memory.admit(values[slot])
            try:
                outcome = self._run(session, values)
            finally:
                values.clear()
                session.queue.recording = None
            if type(outcome) is _machine.Exit:
                session.memory.give_all_to_host("compiled code is left")
                session.memory.forget_host_arrays()
            return outcome

    def assembly(self) -> str:
        """The PTX of each kernel that has been launched."""
        return "\n".join(ptx.to_ptx(text).decode() for text in self._launched)

    def _run(self, session: Session, values: list[Any]) -> Any:
        slots, block = self._slots, self._ir.blocks[0]
        loops = ScalarLoops(self._scalar_loops)
        replayer = Replayer(self._flow, slots, self._replayable, self._lines)
        while True:
            if block.label in self._scalar_loops:
                outcome = loops.arrive(block.label, values)
                if isinstance(outcome, _machine.Exit):
                    return outcome
                if outcome is not None:
                    block = self._skip_to(outcome, values)
                    continue
            replayer.arrive(block, values)
            following, outcome = self._run_block(block, values, session)
            if following is None:
                return outcome
            block = following
