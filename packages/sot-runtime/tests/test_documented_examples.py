"""The examples in the READMEs, the docs and examples/ run."""

import re
import runpy
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1]
REPOSITORY = PACKAGE.parents[1]
IN_REPOSITORY = (REPOSITORY / "noxfile.py").exists()  # an sdist holds the package alone

PAGES = [PACKAGE / "README.md"]
if IN_REPOSITORY:
    PAGES += [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(REPOSITORY))


@pytest.mark.parametrize("page", [p for p in PAGES if p.stem == "README" or examples(p)], ids=name)
def test_examples_run(page, tmp_path):
    assert examples(page)
    script = tmp_path / "example.py"
    script.write_text("\n".join(examples(page)))
    runpy.run_path(str(script))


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
