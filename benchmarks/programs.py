"""Time the programs under NumPy, SOT and its peers, check the results, and print Markdown.

A program has `KIND`, `inputs(rng, scale)` and `run(*args)`. Each contender gets a new process for
each program, so that its first call pays for everything and no other's threads are awake.
"""

import argparse
import importlib.util
import json
import pickle
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _contenders import CONTENDERS, NUMPY
from _harness import (
    Failure,
    add_program_choice,
    check,
    chosen_programs,
    in_new_process,
    leaves,
    load,
    positive,
)
from _report import draw_chart, print_report

SEEDS = (0, 1)
LEAST_RUNS = 3
SECONDS_OF_RUNS = 0.5


def timed(runner, args):
    args = runner.fresh_arguments(args)
    start = time.perf_counter()
    result = runner.function(*args)
    return time.perf_counter() - start, leaves(runner.outcome(result, args))


def measure(contender, path, options, answers, first_call_only=False):
    """NumPy goes first, and leaves in the file `answers` what the others must give."""
    module = load(path)
    inputs = [module.inputs(np.random.default_rng(seed), options.scale) for seed in SEEDS]
    start = time.perf_counter()
    runner = contender.runner(path, options.fullgraph)
    loading = time.perf_counter() - start
    first_call, first = timed(runner, inputs[0])
    if contender == NUMPY:
        answers.write_bytes(pickle.dumps([first, timed(runner, inputs[1])[1]]))
    want, other_want = pickle.loads(answers.read_bytes())
    check(want, first, contender.is_exact)
    if first_call_only:
        return {"cached_first_call": first_call, "loading": loading}
    if contender != NUMPY:
        check(other_want, timed(runner, inputs[1])[1], contender.is_exact)
    del first, other_want

    times, deadline = [], time.perf_counter() + SECONDS_OF_RUNS
    while len(times) < LEAST_RUNS or (len(times) < options.runs and time.perf_counter() < deadline):
        before = runner.counters()
        seconds, got = timed(runner, inputs[0])
        check(want, got, contender.is_exact)
        del got  # so that the next call may reuse its memory
        times.append(seconds)
    counts = {name: count - before[name] for name, count in runner.counters().items()}
    return {"status": "ok", "seconds": min(times), "first_call": first_call, **counts}


def compete(contender, path, options, answers):
    with tempfile.TemporaryDirectory() as cache:
        # torch keeps its usual cache: its first call is not reported, and is long.
        environment = {"SOT_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
        settings = {"limit": options.limit, "environment": environment}
        job = measure, contender, path, options, answers
        try:
            cell = in_new_process(*job, **settings)
            if contender.has_disk_cache:
                cell |= in_new_process(*job, True, **settings)
        except Failure as failure:
            cell = dict(zip(("status", "reason"), failure.args, strict=True))
    print(f"{path.stem}, {contender.title}: {cell['status']}", file=sys.stderr)
    if "reason" in cell and (contender == NUMPY or contender.library == "sot_runtime"):
        print(cell["reason"], file=sys.stderr)
    return cell


def measure_program(path, options):
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        answers = Path(folder, "answers")
        plain = compete(NUMPY, path, options, answers)
        if plain["status"] != "ok":
            sys.exit(f"{path.stem} gave no result under NumPy, so nothing can be compared with it")
        for name in options.contenders:
            if CONTENDERS[name].enters(path):
                cell = cells[name] = compete(CONTENDERS[name], path, options, answers)
                if cell["status"] == "ok":
                    cell["speedup"] = plain["seconds"] / cell["seconds"]
    program = {"suite": path.parent.name, "kind": load(path).KIND, "scale": options.scale}
    return program | {"plain": plain["seconds"], "contenders": cells}


def merge(parser, files):
    """Join earlier runs. Each speed-up stays the one against NumPy in its own run."""
    results = {}
    for file in files:
        try:
            for name, program in json.loads(file.read_text()).items():
                results.setdefault(name, program)["contenders"].update(program["contenders"])
                if program["scale"] != next(iter(results.values()))["scale"]:
                    parser.error(f"{file} was measured at another scale")
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            parser.error(f"{file} is not the output of --json: {error!r}")
    return results


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_program_choice(parser)
    add = parser.add_argument
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--scale", type=positive(float), default=1.0, help="multiplies the amount of work")
    add("--runs", type=positive(int), default=15, help="the most runs to take the least time of")
    add("--limit", type=positive(float), default=60.0, help="seconds for each process")
    add("--fullgraph", action="store_true", help="a graph break in SOT is a failure")
    add("--json", type=Path, help="write the results here, after each program")
    add("--report", type=Path, nargs="+", metavar="JSON", help="report on these; measure nothing")
    add("--chart", type=Path, help="draw the results in this SVG or PNG file")
    return parser


def main():
    parser = make_parser()
    options = parser.parse_args()
    paths = chosen_programs(parser, options.names)
    needed = [] if options.report else [CONTENDERS[name].library for name in options.contenders]
    for library in needed + ["matplotlib"] * bool(options.chart):
        if not importlib.util.find_spec(library):
            parser.error(f"{library} is not installed; install it, or see --contenders and --chart")
    if options.report:
        results = merge(parser, options.report)
    else:
        results = {}
        for path in paths:
            results[path.stem] = measure_program(path, options)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1) + "\n")
    print_report(results)
    if options.chart:
        draw_chart(results, options.chart)
    return any(
        cell["status"] != "ok"
        for program in results.values()
        for name, cell in program["contenders"].items()
        if CONTENDERS[name].library == "sot_runtime"
    )


if __name__ == "__main__":
    sys.exit(main())
