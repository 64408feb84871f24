import _thread
import signal
from contextlib import nullcontext

import pytest
from guard_pages import SIDES, guarding
from x86_levels import restrict_llvm

from sot_runtime._execute import compiler

restrict_llvm()


def pytest_addoption(parser):
    parser.addoption("--guard-pages", choices=SIDES, help="put one on that side of every array")


@pytest.fixture(autouse=True)
def guarded_arrays(pytestconfig):
    side = pytestconfig.getoption("--guard-pages", None)
    with guarding(side) if side else nullcontext():
        yield


@pytest.fixture(autouse=True, scope="session")
def own_disk_cache(tmp_path_factory):
    """The tests neither use nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch):
    """A fault in the compiler fails the test, instead of falling back to the right answer."""
    monkeypatch.setattr(compiler, "strict", True)


@pytest.fixture
def ctrl_c():
    """What presses it. A process that was started in the background would ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, before)
