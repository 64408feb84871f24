import pytest

from sot_runtime._execute import compiler


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch):
    """A fault in the compiler fails the test, instead of falling back to the right answer."""
    monkeypatch.setattr(compiler, "strict", True)
