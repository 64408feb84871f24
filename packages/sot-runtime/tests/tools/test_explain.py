"""`explain`, as text and as a page."""

import inspect
import re
import shutil
import subprocess
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import sot_runtime as sot

HISTORY = ()
MARKUP = "</pre></title><script>document.title = 'ran'</script><img src=x> $x$ \x1b[2J"


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def noted(report, function, text):
    """What the listing says of a line."""
    pattern = rf"^. *{line_of(function, text)} .*  # (.*)$"
    return re.search(pattern, str(report), re.MULTILINE)[1]


def finding(report, function, text):
    start = f"{__file__}:{line_of(function, text)} in {function.__name__}(): "
    (found,) = [part for part in str(report).split("\n\n") if part.startswith(start)]
    return " ".join(found.removeprefix(start).split())


def laplacian(u):
    return u[:-2] - 2 * u[1:-1] + u[2:]


def relax(u, steps, log):
    for _ in range(steps):
        u[1:-1] += 0.25 * laplacian(u)
        log.append(time.process_time())
    return np.linalg.svd(u[None, :3])


def test_lines_are_annotated_and_a_break_in_a_loop_is_diagnosed():
    u, log = np.arange(200.0) ** 2, []
    report = sot.explain(relax, u, 20, log=log)
    assert (u.tolist(), log) == ((np.arange(200.0) ** 2).tolist(), [])
    assert re.match(r"fused in kernels? 1", noted(report, laplacian, "return"))
    assert noted(report, relax, "laplacian(u)") == noted(report, laplacian, "return")
    assert noted(report, relax, "svd") == "calls np.linalg.svd"
    found = finding(report, relax, "process_time")
    assert found.startswith("graph break [opaque-call]")
    assert f"the loop at line {line_of(relax, 'for _')} returns to Python here (20 times)" in found
    assert "Try: move the call out of the loop" in found
    assert re.search(r"Plain call: .*\n.*Compiled call: .*\n.*Compiling: .*\n.*Gain: ", str(report))


def test_a_whole_function_says_so_and_is_not_disturbed():
    f = sot.jit(laplacian, fullgraph=True)
    assert "Nothing stands in the way" in str(sot.explain(f, np.ones(50)))
    assert sot.stats(f).calls == sot.stats(f).compiles == 0


def test_earlier_recompiles_are_reported_with_both_values():
    def weigh(x, weights):
        return sum(w * x for w in weights)

    f = sot.jit(weigh)
    for n in (1, 2, 3):
        f(1.0, (0.5,) * n)
    found = finding(sot.explain(f, 1.0, (0.5,)), weigh, "return")
    assert "the length of weights was 1 and is now 2; the length of weights was 2" in found
    assert "2 recompiles took" in found
    assert "pass an array in place of weights" in found


def test_a_recompile_that_each_call_causes_is_seen_and_globals_are_put_back():
    def smooth(x):
        global HISTORY
        HISTORY += (x,)
        return sum(HISTORY) / len(HISTORY)

    assert "length of HISTORY was 0 and is now 1" in str(sot.explain(smooth, 1.0))
    assert HISTORY == ()


def scaled(x):
    return x * 2


def summed(x):
    return x.sum()


def looped(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


def made_inside(x):
    table = np.array([1.0, 2.0], dtype=object)
    return np.dot(table, table)


@pytest.mark.parametrize("function", [scaled, summed, looped, made_inside])
def test_an_object_array_is_named_with_its_fix(function):
    text = " ".join(str(sot.explain(function, np.array([1.0, 2.0] * 20, dtype=object))).split())
    assert f"in {function.__name__}(): graph break [object-array]" in text
    assert re.search(r"(x|an array here) has dtype=object", text)
    assert ".astype(float)" in text


def test_side_exits_recursion_and_generators():
    def power(n):
        return n * n

    def count(n):
        return n and count(n - 1) + 1

    assert finding(sot.explain(power, 2**40), power, "return").startswith("side exit")
    assert "calls itself" in finding(sot.explain(count, 100), count, "def")
    assert "it is a generator" in str(sot.explain(lambda: (yield)))


def test_methods_callables_and_code_with_no_source():
    class Model:
        def __init__(self):
            self.level = 0.0

        @sot.jit
        def __call__(self, x):
            self.level += x

    model = Model()
    for target in (model, model.__call__, eval("lambda x: x + 1")):
        assert "Nothing stands in the way" in str(sot.explain(target, 1.0))
    assert model.level == 0
    with pytest.raises(TypeError, match="needs a function, not int"):
        sot.explain(3)


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    """Its file name, its source and its values all look like markup."""
    path = tmp_path_factory.mktemp("source") / "<b onload=x>&.py"
    source = (
        f"def f(x, tag):\n    print(end='')  # {MARKUP}\n    return x * 2 + (tag == {MARKUP!r})\n"
    )
    path.write_text(source)
    exec(compile(source, str(path), "exec"), namespace := {})
    f = sot.jit(namespace["f"])
    for tag in ("<i>", "<u>"):
        f(np.ones(50_000), tag)
    return sot.explain(f, np.ones(50_000), "<s>")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def check_page(html):
    page = Page(html)
    assert {"svg", "details", "table"} <= page.tags
    assert not page.tags & {"script", "img", "link", "b", "i", "u", "s"}
    assert not page.attributes & {"src", "href", "onload", "open"}
    for text in (MARKUP[:-5], "<b onload=x>&.py", "was '<i>' and is now '<u>'", "sir ", "mulpd"):
        assert text in page.text


def test_the_page_is_self_contained_and_users_text_stays_text(hostile_report, tmp_path):
    hostile_report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == hostile_report._repr_html_()
    check_page(hostile_report._repr_html_())
    assert "\x1b" not in str(hostile_report) + hostile_report._repr_html_()


@pytest.mark.slow
def test_the_page_in_a_browser(hostile_report, tmp_path):
    assert shutil.which("chromium"), "this test needs Chromium on PATH"
    hostile_report.save(page := tmp_path / "report.html")
    # Its sandbox cannot start as root, and the page is our own file.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "<title>SOT report on f()</title>" in document
    check_page(document)
