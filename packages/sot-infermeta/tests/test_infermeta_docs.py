import re
from pathlib import Path

import pytest

from sot_infermeta import all_ops

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/rules.md", "docs/scopes.md"])
def test_the_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {"__name__": "example"})


def test_the_op_table_is_documented():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/ops.md").read_text()))
    assert {op.name for op in all_ops() if op.ufunc is None} <= named
