"""Draws programs by seed, compares them in a process that may crash, and shrinks failures."""

import contextlib
import faulthandler
import gc
import itertools
import multiprocessing
import os
import random
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import hypothesis
from hypothesis.database import InMemoryExampleDatabase
from planted_faults import FAULTS
from program_comparison import Verdict, compare
from program_generator import programs

_PATIENCE = 300  # seconds, after which a program has hung
_PROGRAMS_PER_PROCESS = 1000


def _start(directory, fault):
    os.environ["SOT_CACHE_DIR"] = tempfile.mkdtemp(dir=directory)
    faulthandler.enable()
    if fault:
        FAULTS[fault]()
    gc.freeze()  # so that looking for leaks is quick


def _compare(source):
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)
    try:
        return compare(source)
    except Exception:
        return Verdict(f"the comparison failed:\n{traceback.format_exc(limit=-4)}")
    finally:
        faulthandler.cancel_dump_traceback_later()


class Judge(contextlib.AbstractContextManager):
    """Gives the verdict on a program. `fault` names one of `planted_faults`."""

    def __init__(self, fault=None):
        self._fault, self._directory = fault, tempfile.TemporaryDirectory()
        self._pool = self._new_pool()

    def _new_pool(self):
        context, arguments = (
            multiprocessing.get_context("spawn"),
            (self._directory.name, self._fault),
        )
        return ProcessPoolExecutor(
            1, context, _start, arguments, max_tasks_per_child=_PROGRAMS_PER_PROCESS
        )

    def __call__(self, source):
        try:
            return self._pool.submit(_compare, source).result()
        except BrokenProcessPool:
            self._pool = self._new_pool()
            return Verdict("the process crashed or hung")

    def __exit__(self, *_):
        self._pool.shutdown()
        self._directory.cleanup()


class _Found(Exception):
    pass


def _property(check, family, database=None):
    @hypothesis.settings(
        database=database,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.reuse, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(programs(family))
    def holds(source):
        check(source)

    return holds


def _choices(seed):
    """Hypothesis's own search mostly varies its last example. These make each one independent."""
    return random.Random(seed).randbytes(8192)


def distinct_programs(first, family=None):
    """Each seed from `first` on, with its program. A few give one that is too large or not new."""
    drawn, seen = [], set()
    draw = _property(drawn.append, family).hypothesis.fuzz_one_input
    for seed in itertools.count(first):
        draw(_choices(seed))
        if drawn and (source := drawn.pop()) not in seen:
            seen.add(source)
            yield seed, source


def shrink(seed, judge, family=None, tries=600):
    """The simplest failing program that Hypothesis finds in so many tries, and its difference."""
    verdicts, failing = {}, []

    def check(source):
        if source not in verdicts and len(verdicts) < tries:
            verdicts[source] = judge(source).difference
        if verdicts.get(source):
            failing.append(source)
            raise _Found

    holds = _property(check, family, InMemoryExampleDatabase())
    with contextlib.suppress(_Found):
        holds.hypothesis.fuzz_one_input(_choices(seed))
    if not failing:
        raise ValueError(f"the program of seed {seed} shows no difference")
    with contextlib.suppress(_Found):
        holds()  # its last run is of the simplest
    return failing[-1], verdicts[failing[-1]]
