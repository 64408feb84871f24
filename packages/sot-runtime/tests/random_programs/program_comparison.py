"""Run a random program plain and compiled, and compare all that a caller can see.

    python program_comparison.py FIRST LAST [loops | grids]

tries those seeds, each in a process of its own, and prints every failing program, shrunk. With
`loops`, the programs are nests of index loops, and with `grids`, statements on 2-D arrays.
"""

import ast
import contextlib
import copy
import gc
import io
import itertools
import multiprocessing
import sys
import traceback
import warnings
import weakref

import numpy as np
from grid_generator import grid_program
from loop_generator import loop_program
from program_generator import PRELUDE, arguments, program

import sot_runtime as sot
from sot_runtime._execute import compiler
from sot_runtime._lower.host.loops import threads

CALLS = 4
FILENAME = "<random program>"


class _Values:
    """An array's elements. Zeros differ by their signs, and all NaNs are alike."""

    def __init__(self, array):
        is_inexact = array.dtype.kind in "fc"
        self.array = np.where(array != array, np.nan, array) if is_inexact else array.copy()

    def __eq__(self, other):
        return isinstance(other, _Values) and self.array.tobytes() == other.array.tobytes()

    def __str__(self):
        return repr(self.array.tolist())


def _describe(value, path, facts, seen):
    """Flatten `value` to comparable text. `seen` holds each mutable object with its first path."""
    if isinstance(value, np.ndarray | list | dict) or hasattr(value, "__dict__"):
        if id(value) in seen:
            facts[path] = f"is {seen[id(value)][0]}"
            return
        seen[id(value)] = path, value
    facts[path] = type(value).__name__
    if isinstance(value, np.ndarray):
        strides = [s for s, size in zip(value.strides, value.shape, strict=True) if size > 1]
        facts[f"{path} type"] = f"{value.dtype.char} {value.shape} {value.flags.writeable=}"
        facts[f"{path} values"] = _Values(value)
        facts[f"{path} strides"] = strides if value.size else None
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _describe(item, f"{path}[{index}]", facts, seen)
    elif isinstance(value, dict) or hasattr(value, "__dict__"):
        entries = value if isinstance(value, dict) else vars(value)
        facts[f"{path} keys"] = list(entries)
        for key, item in entries.items():
            _describe(item, f"{path}[{key!r}]", facts, seen)
    else:
        facts[path] += f" {value!r}"


def _run(function, namespace, seed, call):
    args, facts, seen = arguments(seed, call, namespace["Box"], namespace["SIZES"]), {}, {}
    mode = ["warn", "warn", "warn", "ignore", "raise"][(seed + call // 2) % 5]
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
        np.errstate(divide=mode, over=mode, invalid=mode),
    ):
        warnings.simplefilter("always")
        result, facts["raised"] = None, None
        try:
            result = function(*args)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            facts["raised"] = repr(error), [(frame.name, frame.lineno) for frame in frames]
    _describe({"args": args, "result": result, "TOTAL": namespace["TOTAL"]}, "", facts, seen)
    arrays = [entry for entry in seen.values() if isinstance(entry[1], np.ndarray)]
    for (path, array), (other_path, other) in itertools.permutations(arrays, 2):
        facts[f"{path} overlaps {other_path}"] = np.shares_memory(array, other)
        facts[f"{path} has base {other_path}"] = array.base is other
    facts["printed"] = printed.getvalue()
    facts["warned"] = [(w.category.__name__, str(w.message), w.filename, w.lineno) for w in caught]
    return facts, {path: weakref.ref(array) for path, array in arrays}


def _observe(*call):
    facts, arrays = _run(*call)
    if any(array() is not None for array in arrays.values()):
        gc.collect()
    return facts | {"leaked": [path for path, array in arrays.items() if array() is not None]}


def compare(source, seed):
    """The first difference or None, and the compiled function's counters."""
    plain, other = {}, {}
    for namespace in (plain, other):
        exec(compile(PRELUDE + source, FILENAME, "exec"), namespace)
    compiled = sot.jit(other["f"])
    for call in range(CALLS):
        want, got = _observe(plain["f"], plain, seed, call), _observe(compiled, other, seed, call)
        for key in want | got:
            if want.get(key) != got.get(key):
                sides = f"plain    {want.get(key)!s:.600}\ncompiled {got.get(key)!s:.600}"
                return f"call {call}, {key}:\n{sides}", sot.stats(compiled)
    return None, sot.stats(compiled)


def _compare_in_child(source, seed):
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: writer.send(compare(source, seed)[0])
    )
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(60) else "hung"
    except EOFError:
        return "crashed"
    finally:
        child.kill()
        child.join()


def _edits(node):
    """Ways to shorten one node, as (field, new value)."""
    for field, value in ast.iter_fields(node):
        if isinstance(value, list) and field in ("body", "orelse", "elts"):
            for index in reversed(range(len(value))):
                yield field, value[:index] + value[index + 1 :]
                if isinstance(inner := getattr(value[index], "body", None), list):
                    yield field, value[:index] + inner + value[index + 1 :]
        elif isinstance(value, ast.expr) and field not in ("func", "target"):
            for child in ast.iter_child_nodes(value):
                if isinstance(child, ast.expr) and child is not getattr(value, "func", None):
                    yield field, child


def _shorter(source):
    tree = ast.parse(source)
    for node in list(ast.walk(tree.body[0])):
        for field, value in _edits(node):
            before = copy.copy(getattr(node, field))
            setattr(node, field, value)
            with contextlib.suppress(SyntaxError):
                compile(text := ast.unparse(tree), FILENAME, "exec")
                yield text
            setattr(node, field, before)


def _may_never_end(source):
    return source.count("while") > source.count("-= 1") + source.count("fuel + 1")


def shrink(source, seed, difference):
    """Delete statements and operations for as long as some difference remains."""
    skip = 0
    while True:
        for index, candidate in enumerate(itertools.islice(_shorter(source), skip, None), skip):
            if len(candidate) >= len(source) or _may_never_end(candidate):
                continue
            if (found := _compare_in_child(candidate, seed)) and found != "hung":
                source, difference, skip = candidate, found, index
                break
        else:
            return source, difference


def main(first, last, family="mixed"):
    generate = {"mixed": program, "loops": loop_program, "grids": grid_program}[family]
    compiler.strict, threads.EAGERNESS = True, 1e4
    sot.jit(lambda x: x + 1)(np.ones(100))  # start LLVM once, before the forks
    failures = 0
    for seed in range(int(first), int(last) + 1):
        if difference := _compare_in_child(source := generate(seed), seed):
            failures += 1
            print(f"# seed {seed}", *shrink(source, seed, difference), "", sep="\n", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
