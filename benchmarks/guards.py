"""What a guard lookup costs: against a Python lambda, and among many chains.

Every time includes the call from Python, and is the least of several interleaved runs.
"""

import timeit

import numpy as np

import sot_guards as sg

CALLS = 200_000
RUNS = 15
N_CHAINS = 64

Call = tuple[str, dict[str, object]]


def nanoseconds(*calls: Call) -> list[float]:
    """The time of each statement, given with its variables."""
    timers = [timeit.Timer(statement, globals=variables) for statement, variables in calls]
    runs = [[timer.timeit(CALLS) for timer in timers] for _ in range(RUNS)]
    return [min(times) / CALLS * 1e9 for times in zip(*runs, strict=True)]


def array_checks(name: str, slot: int) -> list[sg.GuardNodeBase]:
    array = sg.LocalVarExprNode(name, slot)
    return [
        sg.LegacyGuardNode(sg.NumPyDtypeMatchGuard(np.float64), array),
        sg.LegacyGuardNode(sg.NumPyArrayShapeMatchGuard((8, 3)), array),
    ]


def lookup(tree: sg.GuardTree, values: list[object], expected: int) -> Call:
    frame = sg.FrameProxy.from_slots(values)
    if tree.lookup(frame) != expected:
        raise AssertionError(tree.explain(frame))
    return "tree.lookup(frame)", {"tree": tree, "frame": frame}


def ten_array_guards() -> None:
    """A dtype and a shape for each of five arrays."""
    arrays: dict[str, object] = {name: np.zeros((8, 3)) for name in "abcde"}
    chain = [node for slot, name in enumerate(arrays) for node in array_checks(name, slot)]
    f8 = np.dtype(np.float64)
    in_python = {
        "check": lambda a, b, c, d, e: (
            a.dtype == f8
            and a.shape == (8, 3)
            and b.dtype == f8
            and b.shape == (8, 3)
            and c.dtype == f8
            and c.shape == (8, 3)
            and d.dtype == f8
            and d.shape == (8, 3)
            and e.dtype == f8
            and e.shape == (8, 3)
        )
    }
    native, python = nanoseconds(
        lookup(sg.GuardTree([chain]), list(arrays.values()), 0),
        ("check(a, b, c, d, e)", {**in_python, **arrays}),
    )
    print(
        f"ten array guards: tree {native:.0f} ns, lambda {python:.0f} ns, "
        f"ratio {native / python:.2f} (target: at most 0.20)"
    )


def many_chains() -> None:
    """Chains that check one array alike, and differ in the value of an int."""
    n = sg.LocalVarExprNode("n", 1)
    tree = sg.GuardTree(
        [*array_checks("x", 0), sg.LegacyGuardNode(sg.ValueMatchGuard(value), n)]
        for value in range(N_CHAINS)
    )
    x = np.zeros((8, 3))
    first, last = nanoseconds(
        lookup(tree, [x, 0], 0), lookup(tree, [x, N_CHAINS - 1], N_CHAINS - 1)
    )
    print(
        f"{N_CHAINS} chains: last {last:.0f} ns, first {first:.0f} ns, "
        f"ratio {last / first:.2f} (target: at most 2)"
    )


if __name__ == "__main__":
    ten_array_guards()
    many_chains()
