"""Compare random programs in plain Python, on the reference interpreter and as native code."""

import argparse
import itertools
import secrets
import sys
import textwrap
from collections import Counter
from pathlib import Path

from planted_faults import FAULTS
from program_generator import FAMILIES, has_planted_break
from search import Judge, distinct_programs, shrink

_PROGRESS_EVERY = 500


def show(title, source, difference):
    """The output is a file that `--replay` takes."""
    print(textwrap.indent(f"{title}: {difference}", "# "), source, sep="\n", flush=True)


def tally(counts, source, verdict):
    numbers = verdict._asdict()
    counts.update(programs=1, failed=int(numbers.pop("difference") is not None))
    if not has_planted_break(source):
        counts.update(unbroken=1, whole=verdict.is_whole)
        counts.update(to_the_end=verdict.is_whole and verdict.side_exits < verdict.calls)
    counts.update(numbers)


def summary(counts):
    return (
        "{programs} programs, {failed} with a difference or a crash. "
        "Of {unbroken} with no planted break, {whole} compiled whole ({share:.1%}), "
        "and {to_the_end} of those finished a call with no side exit. "
        "{compiles} compiles; {calls} calls, of which {raised} raise, {side_exits} side-exit "
        "and {interpreted} also ran on the interpreter."
    ).format_map(Counter(counts, share=counts["whole"] / max(counts["unbroken"], 1)))


def run(judge, first, count, family):
    counts = Counter()
    for seed, source in itertools.islice(distinct_programs(first, family), count):
        tally(counts, source, verdict := judge(source))
        if verdict.difference:
            show(f"seed {seed}", source, verdict.difference)
        if counts["programs"] % _PROGRESS_EVERY == 0 or counts["programs"] == count:
            print(f"# seeds {first} to {seed}: {summary(counts)}", flush=True)
    return counts["failed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="how many distinct programs")
    parser.add_argument("--seed", type=int, help="the first one's; by default, a fresh one")
    parser.add_argument("--family", choices=FAMILIES, help="only programs of this kind")
    parser.add_argument("--plant", choices=FAULTS, help="put this fault in the compiler")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--shrink", type=int, metavar="SEED", help="simplify a failing program")
    mode.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="run saved programs")
    options = parser.parse_args()

    with Judge(options.plant) as judge:
        if options.shrink is not None:
            show(f"seed {options.shrink}, shrunk", *shrink(options.shrink, judge, options.family))
            return 1
        if options.replay:
            differences = {path: judge(path.read_text()).difference for path in options.replay}
            for path, difference in differences.items():
                print(f"{path}: {difference or 'no difference'}")
            return any(differences.values())
        first = secrets.randbelow(10**12) if options.seed is None else options.seed
        return run(judge, first, options.count, options.family) > 0


if __name__ == "__main__":
    sys.exit(main())
