"""What the scripts share: the programs, a process for each measurement, and checks of results."""

import contextlib
import importlib.util
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent
PROGRAMS = {
    path.stem: path
    for suite in ("workloads", "classics")
    for path in sorted(ROOT.glob(f"{suite}/*.py"))
}
# How far an inexact contender may be from NumPy, as a share of the largest value in the array.
TOLERANCE = {np.dtype(np.float64): 1e-9, np.dtype(np.float32): 5e-5}


class Failure(Exception):
    """A measurement gave no result. Its arguments are a short status and the details."""


def load(path):
    name = f"{path.parent.name}_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def add_program_choice(parser):
    text = "a program, a kind such as `stencil`, `workloads` or `classics`; by default, all"
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help=text)


def chosen_programs(parser, names):
    def is_called(path, name):
        return name in (path.stem, path.parent.name, load(path).KIND)

    for name in names:
        if not any(is_called(path, name) for path in PROGRAMS.values()):
            parser.error(f"no program is named {name!r}; there are {', '.join(PROGRAMS)}")
    return [
        path
        for path in PROGRAMS.values()
        if not names or any(is_called(path, name) for name in names)
    ]


def positive(convert):
    """An argparse type."""

    def positive_number(text):
        if not 0 < (value := convert(text)) < float("inf"):
            raise ValueError(text)
        return value

    return positive_number


def _answer(sender, environment, function, args):
    os.setsid()  # so that a compiler which it starts is stopped with it
    os.environ.update(environment)
    try:
        sender.send(function(*args))
    except Failure as failure:
        sender.send(failure)
    except Exception as error:
        sender.send(Failure("fails", f"{type(error).__name__}: {error}"[:400]))


def in_new_process(function, *args, limit, environment):
    """Call `function` in a new interpreter, or raise `Failure`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, environment, function, args))
    process.start()
    sender.close()
    try:
        if not receiver.poll(limit):
            raise Failure("too slow", f"not finished after {limit:g} s")
        answer = receiver.recv()
    except EOFError:
        raise Failure("fails", "the process died") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()
    if isinstance(answer, Failure):
        raise answer
    return answer


def leaves(value, place=""):
    """Each array or scalar within `value`, as its place, the name of its type and an array."""
    if isinstance(value, np.random.Generator):
        value = repr(value.bit_generator.state)
    if isinstance(value, list | tuple):
        items = enumerate(value)
    elif isinstance(value, dict):
        items = value.items()
    elif hasattr(value, "__dict__") and not hasattr(value, "__array__"):
        items = vars(value).items()
    else:
        return {place: (type(value).__name__, np.asarray(value))}
    found = {place: (type(value).__name__, np.asarray(len(items := list(items))))}
    for key, item in items:
        found |= leaves(item, f"{place}[{key!r}]")
    return found


def _agree(want, got, exact):
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return False
    if want.dtype.kind not in "fc":
        return np.array_equal(want, got)
    if np.array_equal(want, got, equal_nan=True):
        return True
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    allowed = TOLERANCE[want.real.dtype] * largest
    return not exact and np.allclose(want, got, rtol=0, atol=allowed, equal_nan=True)


def check(want, got, exact):
    """Compare two results of `leaves`. If `exact`, the types and every value must be equal."""
    if want.keys() != got.keys():
        raise Failure("differs", f"only one side has {min(want.keys() ^ got.keys())}")
    for place, (kind, array) in want.items():
        if (exact and kind != got[place][0]) or not _agree(array, got[place][1], exact):
            raise Failure("differs", f"at (result, arguments){place}")


def print_table(titles, rows, text_columns=1):
    """A Markdown table, whose columns of figures follow its columns of text."""
    if rows:
        rule = ["---"] * text_columns + ["--:"] * (len(titles) - text_columns)
        print(*(f"| {' | '.join(map(str, row))} |" for row in (titles, rule, *rows)), "", sep="\n")
