"""The command line: `sot`, or `python -m sot_runtime`."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

from sot_runtime._api import apply_environment
from sot_runtime._native import _frames
from sot_runtime._run.program import read_script, run_program
from sot_runtime._run.sampler import TICK, Sampler


def _fail(message: str, status: int = 2) -> NoReturn:
    print(f"sot: {message}", file=sys.stderr)
    sys.exit(status)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="sot", description="A drop-in JIT for NumPy.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, purpose: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, usage=usage, allow_abbrev=False
        )

    program = "(script.py | -m module) [arguments ...]"
    run = add("run", "run a program, and compile its hot loops", f"%(prog)s {program}")
    explain = add(
        "explain",
        "do the same, then report what compiled and what stands in the way",
        f"%(prog)s [-o report.html] {program}",
    )
    explain.add_argument("-o", "--output", metavar="FILE", help="also write the report as HTML")
    for command in (run, explain):
        command.add_argument("-m", dest="is_module", action="store_true", help="run a module")
        command.add_argument("program", nargs=argparse.REMAINDER, help="and its own arguments")
    cache = add("cache", "show or clear the disk cache of machine code")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.add_argument("--clear", action="store_true", help="the same as `clear`")
    add("info", "print the versions and the hardware, for a bug report")
    return parser


def _require_module(name: str) -> None:
    """Only its package is looked for: finding more would run the package's code too soon."""
    first, sys.path[0] = sys.path[0], sys.path[0] if sys.flags.safe_path else os.getcwd()
    package = name.partition(".")[0]
    if not package or (package not in sys.modules and not importlib.util.find_spec(package)):
        _fail(f"no module is named {name!r}", 1)
    sys.path[0] = first


class _Program:
    def __init__(self, words: Sequence[str], is_module: bool) -> None:
        if not (words := words[words[:1] == ["--"] :]):
            _fail("name a script to run, or a module after -m")
        (self.name, *self._arguments), self._is_module = words, is_module
        self.sampler = Sampler()
        try:
            self._source = None if is_module else read_script(self.name)
        except OSError as error:
            _fail(f"cannot open {self.name!r}: {error.strerror}")
        if is_module:
            _require_module(self.name)
        try:
            self._compiles = not apply_environment() and _frames.SUPPORTED
        except ValueError as error:
            _fail(str(error))

    def run(self) -> None:
        if self._compiles:
            self.sampler.start()
        run_program(self.name, self._arguments, self._source, self._is_module)


def _try_writing(path: str) -> None:
    """Before the program runs, and without harm to what the file holds."""
    try:
        open(path, "a").close()
    except OSError as error:
        _fail(f"cannot write {path!r}: {error.strerror}")


def _explain(program: _Program, output: str | None) -> None:
    from sot_runtime._execute import journal

    if output is not None:
        _try_writing(output)
        if os.path.exists(program.name) and os.path.samefile(output, program.name):
            _fail(f"the report would overwrite {program.name!r}")
        output = os.path.abspath(output)  # the program may change directory
    journal.collected = journals = list[journal.Journal]()
    started, process, stdout = time.perf_counter(), os.getpid(), sys.stdout
    try:
        program.run()
    finally:
        if os.getpid() == process:
            seconds = time.perf_counter() - started
            program.sampler.stop()
            from sot_runtime._explain import explain_program

            ticks = program.sampler.passed_over
            skipped = Counter({place: round(n * TICK * 1e3) for place, n in ticks.items()})
            report = explain_program(program.name, seconds, journals, skipped)
            encoded = f"\n{report}".encode(stdout.encoding, "backslashreplace")
            print(encoded.decode(stdout.encoding), file=stdout, flush=True)
            try:
                if output is not None:
                    report.save(output)
            except OSError as error:
                _fail(f"cannot write {output!r}: {error.strerror}")


def _cache(clear: bool) -> None:
    from sot_runtime._info import describe_cache
    from sot_runtime._lower import disk_cache

    try:
        if clear:
            print(f"Entries removed: {disk_cache.clear():,}")
    except OSError as error:
        _fail(f"cannot clear {str(disk_cache.describe().directory)!r}: {error.strerror}", 1)
    print(describe_cache())


def main(arguments: Sequence[str] | None = None) -> None:
    given = _parser().parse_args(arguments)
    if given.command == "run":
        _Program(given.program, given.is_module).run()
    elif given.command == "explain":
        _explain(_Program(given.program, given.is_module), given.output)
    elif given.command == "cache":
        _cache(given.clear or given.action == "clear")
    else:
        from sot_runtime._info import describe_installation

        print(describe_installation())
