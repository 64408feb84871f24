"""Code that calls NumPy's own loops for products and linear algebra, and its random samplers."""

from __future__ import annotations

from collections.abc import Sequence

from sot_runtime._lower.kernels.float_flags import INVALID
from sot_runtime._lower.kernels.library import SAMPLERS, find_sampler, linalg_loop_name
from sot_runtime._lower.small_linalg import fastest_loop
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Symbol

from .function import HostFunction, lowers
from .native_calls import (
    addresses,
    count,
    integers,
    loop_steps,
    require_done,
    result_space,
    result_value,
)


def batch_shape(h: HostFunction, operands: Sequence[Symbol]) -> list[str]:
    shapes = [h.arrays[symbol].shape[:-2] for symbol in operands]
    return [
        next((s[-back] for s in shapes if len(s) >= back and s[-back] != "1"), "1")
        for back in range(max(map(len, shapes)), 0, -1)
    ]


def run_batched(
    h: HostFunction,
    stmt: ApiStatement,
    loop: tuple[int, int],
    sizes: Sequence[str],
    cores: Sequence[Sequence[bool]],
    out: str,
    watched: int,
) -> None:
    """`cores` tells, for each operand and then the result, which of the loop's axes it has.

    The results of a loop that has several lie along the last axis of the statement's.
    """
    batch, symbols = batch_shape(h, stmt.inputs), (*stmt.inputs, *stmt.outputs)
    pointers = [*(h.arrays[symbol].data for symbol in stmt.inputs), out]
    *all_steps, last = [loop_steps(h, h.arrays[s]) if is_array(s) else [] for s in symbols]
    if len(cores) > len(symbols):
        pointers.append(h.offset(out, last.pop()))
        all_steps.append(list(last))
    # The loop itself runs along the last axis of the batch.
    *outer, run = batch or ["1"]
    rank, along, inner = len(outer), [], list[str]()
    for steps, core in zip((*all_steps, last), cores, strict=True):
        inner += reversed([steps.pop() if present else "0" for present in reversed(core)])
        *strides, step = ["0"] * (rank + 1 - len(steps)) + steps
        outer += strides
        along.append(step)
    work = count(h, [run, *sizes, *[sizes[0]] * (3 - len(sizes))])
    status = h.call(
        "i64",
        "sot_batched_loop",
        *addresses(loop),
        f"i64 {len(pointers)}",
        f"ptr {h.words([f'ptr {pointer}' for pointer in pointers])}",
        f"ptr {h.words(integers(run, *sizes))}",
        f"ptr {h.words(integers(*along, *inner))}",
        f"i64 {rank}",
        f"ptr {h.words(integers(*outer))}",
        *integers(work, watched),
    )
    require_done(h, status, stmt)


@lowers("linalg")
def _linalg(h: HostFunction, stmt: ApiStatement) -> str | None:
    ranks, types = [type_of(symbol).ndim for symbol in stmt.inputs], map(type_of, stmt.inputs)
    name, last = (
        linalg_loop_name(stmt.attr("name"), ranks[-1]),
        h.arrays[stmt.inputs[-1]].shape[-2:],
    )
    result = {"det": (), "slogdet": ("2",)}.get(name, last)
    ranks += [0, 0] if name == "slogdet" else [len(result)]
    cores = [[True] * min(rank, 2) for rank in ranks]
    sizes = last if name == "solve" else last[:1]
    # NumPy's other loops report a singular matrix by that flag.
    watched = h.policy.watched if name in ("det", "slogdet") else INVALID
    widths = [type_.shape[-1].constant for type_ in types]
    loop = fastest_loop(name, widths[0], widths[-1] if name == "solve" else 1)
    out = result_space(h, stmt, [*batch_shape(h, stmt.inputs), *result])
    run_batched(h, stmt, loop, sizes, cores, out, watched)
    return result_value(h, stmt, out)


@lowers("draw")
def _draw(h: HostFunction, stmt: ApiStatement) -> str | None:
    generator, a, b, *sizes = stmt.inputs
    method, shape = stmt.attr("method"), [h.values[size] for size in sizes]
    sampler, out = find_sampler(method), result_space(h, stmt, shape)
    assert sampler is not None
    bits = [h.out.value(f"bitcast {h.stored(parameter)} to i64") for parameter in (a, b)]
    numbers = integers(SAMPLERS[method][1], *bits, count(h, shape))
    arguments = f"ptr {h.values[generator]}", *addresses([sampler]), *numbers, f"ptr {out}"
    status = h.call("i64", "sot_draw", *arguments)
    require_done(h, status, stmt)
    return result_value(h, stmt, out)
