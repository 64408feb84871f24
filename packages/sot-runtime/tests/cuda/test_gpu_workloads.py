"""The benchmark programs that are made of array work, at a small scale."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from gpu_harness import compare

FOLDER = Path(__file__).parents[4] / "benchmarks/workloads"
PROGRAMS = {path.stem: runpy.run_path(str(path)) for path in sorted(FOLDER.glob("*.py"))}
KINDS = ("fusion", "stencil", "mixed")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PROGRAMS if PROGRAMS[name]["KIND"] in KINDS])
def test_workload(name, gpu):
    args = PROGRAMS[name]["inputs"](np.random.default_rng(0), 0.1)
    # Iterations and differences of near-equal terms magnify the last bits.
    compiled = compare(PROGRAMS[name]["run"], *args, last_bits=4096, cpu=True)
    assert gpu.launches and not compiled._driver.journal.counters.side_exits


@pytest.mark.skipif(not FOLDER.exists(), reason="needs the repository")
def test_the_documented_example(gpu):
    page = FOLDER.parents[1] / "docs/gpu.md"
    (example,) = re.findall(r"^```python3\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    exec(example, {})
    assert gpu.uploads == [80_000] and gpu.downloads.count(80_000) == 1
