"""The examples in the READMEs, the docs and examples/ run."""

import logging
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1]
REPOSITORY = PACKAGE.parents[1]
IN_REPOSITORY = (REPOSITORY / "noxfile.py").exists()  # an sdist holds the package alone

PAGES = [PACKAGE / "README.md"]
if IN_REPOSITORY:
    PAGES += [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
    PAGES += [REPOSITORY / "examples/README.md"]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(REPOSITORY))


def marked(page):
    needs_dask = "import dask" in "".join(examples(page))
    return pytest.param(page, marks=[pytest.mark.slow, pytest.mark.dask] * needs_dask)


@pytest.mark.parametrize(
    "page", [marked(p) for p in PAGES if p.parent in (PACKAGE, REPOSITORY) or examples(p)], ids=name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert examples(page)
    script = tmp_path / "example.py"
    script.write_text("\n".join(examples(page)))
    runpy.run_path(str(script))
    logging.getLogger("sot_runtime.recompiles").setLevel(logging.NOTSET)  # one page sets it


@pytest.mark.skipif(not IN_REPOSITORY, reason="needs the repository")
def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


@pytest.mark.skipif(not IN_REPOSITORY, reason="needs the repository")
def test_quickstart_agrees_and_reports_a_ratio(capsys):
    runpy.run_path(str(REPOSITORY / "examples/quickstart.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "The results agree" in printed
    assert re.search(r"ratio +\d+\.\dx", printed)


@pytest.mark.slow
@pytest.mark.skipif(not IN_REPOSITORY, reason="needs the repository")
@pytest.mark.parametrize(
    ("launcher", "script", "printed"),
    [
        (
            ["-m", "sot_runtime", "explain"],
            "no_decorator.py",
            r"near r = 3\.570.*Compiled: +the loop",
        ),
        (
            [],
            "slow_spot.py",
            r"slow_spot.py:17 in track\(\): graph break.*Nothing stands in the way",
        ),
        ([], "patterns.py", "Wrote patterns.png"),
        ([], "fit_diffusivity.py", r"largest error +0\.00"),
        ([], "classify_digits.py", r"unseen digits +(0\.9[6-9]|1\.0)"),
        ([], "embed_words.py", r"start +0\.69.*end +0\.3"),
    ],
)
def test_the_other_examples(tmp_path, launcher, script, printed):
    command = [sys.executable, *launcher, REPOSITORY / "examples" / script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(printed, done.stdout, re.DOTALL)
