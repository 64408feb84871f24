"""From journals to findings, the costliest first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from sot_runtime._decode import Opcode
from sot_runtime._execute.compiler import breaks_in
from sot_runtime._execute.findings import DRAW_FROM_NUMPY, Finding, of_break
from sot_runtime._execute.journal import Journal, Version
from sot_runtime._translate import ExitPlan, Then
from sot_runtime._where import Where

_SHOWN_CHANGES = 3
_NOTICEABLE = 100  # milliseconds
_SIDE_EXIT = (
    "something rare happened at or just after this line: an int past 64 bits, a floating-point "
    "error, an exception, or a write that overlaps its source"
)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:,.{0 if seconds * scale >= 100 else 1}f} {unit}"


def _line(where: Where) -> Hashable:
    return where.code.co_filename, where.line


def _cost_of_break(plan: ExitPlan, taken: int, gave_up: bool) -> str:
    times = count_of(taken, "time")
    if not taken:
        return "nothing so far: it was not reached"
    if plan.then is Then.GIVE_UP:
        return f"CPython runs all the rest of the call ({times})"
    if plan.loop is None:
        return f"compiled code stops and starts again here ({times}), and nothing fuses across it"
    cost = f"the loop at line {plan.loop.line} returns to Python here ({times})"
    if gave_up:
        return f"{cost}, so often that the rest of it was left to CPython"
    return f"{cost}. The code around it stays compiled"


def _exits(journals: Sequence[Journal]) -> Iterator[tuple[float, Finding]]:
    """Breaks, side exits and fallbacks, each with a weight."""
    fallbacks = {_line(each.where): each for j in journals for each in j.fallbacks.values()}
    gave_up = {line for line, each in fallbacks.items() if each.where.offset is not None}
    objects = {plan: name for each in journals for plan, name in each.object_arrays.items()}
    taken: Counter[ExitPlan] = Counter()
    for journal in journals:
        taken.update(journal.exits)
        kept = (version.compiled for version in journal.versions if version.compiled)
        taken.update({plan: 0 for compiled in kept for plan in breaks_in(compiled.ir)})
    alike: dict[Hashable, list[ExitPlan]] = defaultdict(list)
    for plan, _ in taken.most_common():
        place = plan.places[-1]
        ends_region = place.code.instructions[place.pc].opcode is Opcode.LEAVE
        if plan.reason or (plan.then is Then.FINISH and not ends_region):
            cause = bool(objects.get(plan)) or (plan.reason and plan.reason.kind)
            alike[_line(plan.where), cause].append(plan)
    for plan, *others in alike.values():
        count, line = sum(taken[each] for each in (plan, *others)), _line(plan.where)
        if plan.reason is None:
            cost = f"CPython took over from here ({count_of(count, 'time')})"
            fix = "keep ints within 64 bits, and keep NaNs and infinities from arising"
            yield count, Finding("side exit", plan.where, _SIDE_EXIT, cost, fix)
            continue
        if line in gave_up:
            fallbacks.pop(line, None)  # the break's cost says it
        finding = of_break(plan, _cost_of_break(plan, count, line in gave_up), objects.get(plan))
        yield count * (1000 if plan.then is Then.GIVE_UP or line in gave_up else 1), finding
    yield from ((1e5, finding) for finding in fallbacks.values())


def _recompiles(journals: Sequence[Journal]) -> Iterator[tuple[float, Finding]]:
    alike: dict[Hashable, list[tuple[Finding, Version]]] = defaultdict(list)
    for version in (version for journal in journals for version in journal.versions):
        if cause := version.cause:
            alike[_line(cause.where), cause.title, cause.fix].append((cause, version))
    for group in alike.values():
        changes = list(dict.fromkeys(cause.why for cause, _ in group))
        why = "; ".join(
            [*changes[:_SHOWN_CHANGES], *["and so on"] * (len(changes) > _SHOWN_CHANGES)]
        )
        seconds = sum(version.seconds for _, version in group)
        cost = f"{count_of(len(group), 'recompile')} took {duration(seconds)}"
        yield 1e6 * len(group), group[0][0]._replace(why=why, cost=cost)


def _rewrapped(journals: Sequence[Journal]) -> Iterator[tuple[float, Finding]]:
    for start, count in Counter(journal.start for journal in journals).items():
        if count > 2:
            why = f"it was given to jit {count:,} times, and each result compiles for itself"
            fix = "decorate it once, at the top level, and pass in what varies as arguments"
            yield 1e6 * count, Finding("recompile [new function]", start, why, "", fix)


def _transfers(journals: Sequence[Journal]) -> Iterator[tuple[float, Finding]]:
    for journal in journals:
        for (where, kind, why), (count, size) in journal.transfers.items():
            times = count_of(count, "time")
            if size:
                cost = f"{count_of(size, 'byte')} in all ({times})"
                yield count + size / 1e6, Finding(f"transfer {kind}", where, why, cost)
            else:
                yield count, Finding(f"work {kind}", where, why, f"the GPU waits ({times})")


def _communications(journals: Sequence[Journal]) -> Iterator[tuple[float, Finding]]:
    for journal in journals:
        for (where, kind, why), (count, size) in journal.communications.items():
            times = count_of(count, "time")
            if size:
                cost = f"{count_of(size, 'byte')} in all, over all ranks ({times})"
                yield count + size / 1e4, Finding(f"communication [{kind}]", where, why, cost)
            else:
                fix = "give every rank the same arguments, and test the rank outside the function"
                yield 1e5, Finding(kind, where, why, f"nothing is fused from here ({times})", fix)


def diagnose(journals: Sequence[Journal], earlier: Sequence[Journal]) -> list[Finding]:
    """Of `earlier` journals, only what one call cannot show is reported: the recompiles."""
    weighted = [*_exits(journals), *_recompiles([*earlier, *journals]), *_rewrapped(journals)]
    weighted += [*_transfers(journals), *_communications(journals)]
    return [finding for _, finding in sorted(weighted, key=lambda pair: -pair[0])]


def passed_over(milliseconds: Counter[tuple[Where, str]]) -> Iterator[Finding]:
    for (where, obstacle), spent in milliseconds.most_common():
        if spent >= _NOTICEABLE:
            why = f"this hot code {obstacle} and has no array, so compiling is unlikely to pay"
            cost = f"it ran for about {duration(spent / 1e3)}"
            fix = "take that out of the hot loop, or put @sot.jit on the function to try anyway"
            fix = DRAW_FROM_NUMPY if obstacle == "uses random" else fix
            yield Finding("left to CPython", where, why, cost, fix)
