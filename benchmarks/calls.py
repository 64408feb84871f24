"""What entering and leaving compiled code cost: a warm call, a rare break and a million breaks."""

import contextlib
import os
import resource
import sys
import time
import timeit

import numpy as np

import sot_runtime as sot

RUNS = 15
TRIP_SECONDS = 10e-6


def least(*calls, number=1):
    """The least time of each (function, args), over interleaved runs that follow a warm-up."""
    timers = []
    for function, args in calls:
        names = {f"a{index}": arg for index, arg in enumerate(args)}
        timers.append(timeit.Timer(f"f({', '.join(names)})", globals={"f": function, **names}))
    _, *runs = [[timer.timeit(number) for timer in timers] for _ in range(RUNS + 1)]
    return [min(times) / number for times in zip(*runs, strict=True)]


@contextlib.contextmanager
def printing_to_nowhere():
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        yield


def increment(x):
    return x + 1.0


def warm_call():
    compiled, x = sot.jit(increment, fullgraph=True), np.arange(8.0)
    assert np.array_equal(compiled(x), increment(x))
    plain, fast = least((increment, [x]), (compiled, [x]), number=100_000)
    return f"plain {plain * 1e9:.0f} ns, compiled {fast * 1e9:.0f} ns"


def work(value, steps):
    for _ in range(steps):
        value = 3.7 * value * (1 - value)
    return value


def quiet_loop(value, trips, steps):
    for _ in range(trips):
        value = work(value, steps)
    return value


def printing_loop(value, trips, steps, every):
    for trip in range(trips):
        value = work(value, steps)
        if trip % every == 0:
            print(trip)
    return value


def steps_per_trip():
    """How many steps of `work` take TRIP_SECONDS when compiled."""
    (seconds,) = least((sot.jit(work, fullgraph=True), [0.4, 100_000]))
    return round(TRIP_SECONDS / seconds * 100_000)


def rare_break(steps, trips=10_000):
    quiet, printing = sot.jit(quiet_loop, fullgraph=True), sot.jit(printing_loop)
    args = 0.4, trips, steps
    with printing_to_nowhere():
        assert printing(*args, 100) == quiet(*args)
        without, with_print = least((quiet, args), (printing, [*args, 100]))
    return (
        f"{without / trips * 1e6:.2f} µs a trip without the print, "
        f"{with_print / trips * 1e6:.2f} µs with it: {with_print / without:.2f}x the time"
    )


def peak_mebibytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def many_breaks(steps, trips=1_000_000):
    """Each trip does enough work that the loop is not handed to CPython."""
    compiled = sot.jit(printing_loop)
    with printing_to_nowhere():
        compiled(0.4, 100, steps, 1)
        before, peak_before, start = sot.stats(compiled), peak_mebibytes(), time.perf_counter()
        result = compiled(0.4, trips, steps, 1)
    seconds, peak, after = time.perf_counter() - start, peak_mebibytes(), sot.stats(compiled)
    assert result == sot.jit(quiet_loop)(0.4, trips, steps)
    return (
        f"{after.breaks - before.breaks:,} breaks and {after.fallbacks - before.fallbacks} "
        f"fallbacks, {seconds / trips * 1e6:.1f} µs a trip; "
        f"peak memory {peak_before:.1f} MiB before and {peak:.1f} MiB after"
    )


def main():
    steps = steps_per_trip()
    print("| Measure | Result |\n|---|---|")
    print(f"| A warm `x + 1.0` on 8 floats | {warm_call()} |", flush=True)
    print(f"| A loop of 10 µs trips that prints on every 100th | {rare_break(steps)} |", flush=True)
    print(f"| A million 15 µs trips that each print | {many_breaks(steps * 3 // 2)} |")


if __name__ == "__main__":
    main()
