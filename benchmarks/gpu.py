"""Time array programs on a GPU with SOT, CuPy and `jax.jit`, and print Markdown tables.

Each side gets the same source, with its own module in place of `np`, and arrays that are already on
the device. JAX cannot run a program that writes in place, so the programs below do not.
"""

import argparse
import importlib.util
import statistics
import sys
import time
import types
from pathlib import Path

import numpy as np

import sot_runtime as sot

WORKLOADS = sorted(Path(__file__).parent.glob("workloads/*.py"))
TOLERANCE = 1e-3  # of an array's largest element; the sides round differently, some in float32


def heat(u):
    for _ in range(50):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u = u + 0.2 * (around - 4 * u)
    return u


def edges(u):
    across = u[:-2, 2:] + 2 * u[1:-1, 2:] + u[2:, 2:] - u[:-2, :-2] - 2 * u[1:-1, :-2] - u[2:, :-2]
    down = u[2:, :-2] + 2 * u[2:, 1:-1] + u[2:, 2:] - u[:-2, :-2] - 2 * u[:-2, 1:-1] - u[:-2, 2:]
    return np.sqrt(across * across + down * down)


def gelu(u):
    return 0.5 * u * (1 + np.tanh(0.7978845608 * (u + 0.044715 * u * u * u)))


def softmax(u):
    weights = np.exp(u - u.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


# Each with the number of arrays that it reads and writes.
STREAMS = {
    "scale": (lambda a, b: a * 3, 2),
    "triad": (lambda a, b: a + 3 * b, 3),
    "sum": (lambda a, b: a.sum(), 1),
    "dot": (lambda a, b: (a * b).sum(), 2),
}


def load(path, library):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.np = library
    return module


def programs(scale):
    """Each one's name, a function from a library to the program, and its arguments."""
    side = int(1500 * scale**0.5)
    grid = np.random.default_rng(0).random((side, side), np.float32)
    for function in (heat, edges, gelu, softmax):

        def using(library, code=function.__code__):
            return types.FunctionType(code, {"np": library})

        yield function.__name__, using, (grid,)
    for path in WORKLOADS:
        if (module := load(path, np)).KIND in ("fusion", "stencil"):
            args = module.inputs(np.random.default_rng(0), scale)
            yield path.stem, lambda library, path=path: load(path, library).run, args


def mapped(convert, value):
    if isinstance(value, dict):
        return {key: mapped(convert, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(mapped(convert, item) for item in value)
    return convert(value) if hasattr(value, "shape") else value


def agrees(want, got):
    if isinstance(want, dict):
        return agrees(list(want.values()), list(got.values()))
    if isinstance(want, list | tuple):
        return len(want) == len(got) and all(map(agrees, want, got))
    a, b = (np.asarray(x.get() if hasattr(x, "get") else x, float) for x in (want, got))
    slack = TOLERANCE * np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=slack, equal_nan=True)


def best_time(function, make_args, finish, runs):
    """The least time of some calls after the first, and the last result."""
    times = []
    for _ in range(runs + 1):
        finish(args := make_args())
        start = time.perf_counter()
        finish(result := function(*args))
        times.append(time.perf_counter() - start)
    return min(times[1:]), result


def time_jax(using, args, runs):
    import jax

    jax.config.update("jax_enable_x64", True)
    function, arrays = using(jax.numpy), []
    mapped(arrays.append, args)

    def with_fixed_settings(*traced):
        rest = iter(traced)
        return function(*mapped(lambda _: next(rest), args))

    placed = [jax.numpy.asarray(array) for array in arrays]
    return best_time(jax.jit(with_fixed_settings), lambda: placed, jax.block_until_ready, runs)[0]


def attempt(measure, *args):
    try:
        return measure(*args)
    except Exception as error:
        print(f"({type(error).__name__}: {str(error)[:100]!r})", file=sys.stderr)
        return None


def compare_programs(cupy, finish, options):
    print("| Program | SOT, ms | CuPy, ms | jax.jit, ms | SOT's result |\n|---|--:|--:|--:|---|")
    gains, all_right = {"CuPy": [], "jax.jit": []}, True
    for name, using, args in programs(options.scale):
        timing = lambda args=args: mapped(cupy.array, args), finish, options.runs
        ours = attempt(best_time, sot.jit(using(np), device="cuda"), *timing)
        theirs = attempt(best_time, using(cupy), *timing)
        times = [each and each[0] for each in (ours, theirs)]
        times.append(attempt(time_jax, using, args, options.runs))
        if ours and not theirs:  # the CPU's compiled code has NumPy's results, and is quicker
            theirs = None, sot.jit(using(np))(*mapped(np.array, args))
        is_right = bool(ours) and agrees(theirs[1], ours[1])
        all_right &= is_right
        cells = " | ".join(f"{each * 1e3:.2f}" if each else "does not run" for each in times)
        print(f"| `{name}` | {cells} | {'right' if is_right else 'WRONG'} |", flush=True)
        for ratios, other in zip(gains.values(), times[1:], strict=True):
            ratios += [other / times[0]] if other and is_right else []
    for peer, ratios in gains.items():
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\nOn {len(ratios)} programs, SOT is {mean:.2f}x {peer} by geometric mean.")
    return all_right


def compare_bandwidth(cupy, finish, options):
    a, b = (cupy.ones(int(2**25 * options.scale), np.float32) for _ in range(2))
    copying, _ = best_time(cupy.copyto, lambda: (b, a), finish, options.runs)
    peak = 2 * a.nbytes / copying
    print(f"\nA copy on the device moves {peak / 1e9:,.0f} GB/s, reads and writes together.\n")
    print("| Kernel | GB/s, over the whole call | Share of the copy's |\n|---|--:|--:|")
    for name, (function, passes) in STREAMS.items():
        compiled = sot.jit(function, device="cuda")
        rate = passes * a.nbytes / best_time(compiled, lambda: (a, b), finish, options.runs)[0]
        print(f"| `{name}` | {rate / 1e9:,.0f} | {rate / peak:.0%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=30.0, help="multiplies the amount of work")
    parser.add_argument("--runs", type=int, default=3, help="each time is the least of this many")
    options = parser.parse_args()
    if options.runs < 1 or not options.scale > 0:
        parser.error("--runs and --scale must be positive")
    try:
        sot.jit(lambda: None, device="cuda")()
    except RuntimeError as error:
        print(f"Nothing was measured. {error}")
        return 0
    import cupy

    def finish(_):
        cupy.cuda.runtime.deviceSynchronize()

    compare_bandwidth(cupy, finish, options)
    print()
    return not compare_programs(cupy, finish, options)


if __name__ == "__main__":
    sys.exit(main())
