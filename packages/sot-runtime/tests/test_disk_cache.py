"""The disk cache saves a compile when it is sound, and costs only that when it is not."""

import ctypes
import errno
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

from sot_runtime._lower import disk_cache, llvm


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def was_cached(number=7):
    """Compile a function that returns `number`, and check that it does."""
    module = llvm.compile_module(f"define i64 @f() {{ ret i64 {number} }}", ["f"], optimize=False)
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(module.addresses["f"])() == number
    return module.cached


def python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE)


def test_the_same_text_is_compiled_once(cache):
    assert [was_cached(n) for n in (1, 2, 1, 2)] == [False, False, True, True]
    assert disk_cache.describe() == (cache, 2, 8192, disk_cache.MAX_BYTES, None)


def test_cached_code_is_bound_to_new_addresses(cache):
    for address, cached in [(0x1000, False), (2**46 + 8, True), (1, True)]:
        text = f"define ptr @f() {{ ret ptr {llvm.pointer_to(address)} }}"
        module = llvm.compile_module(text, ["f"], optimize=True)
        assert ctypes.CFUNCTYPE(ctypes.c_void_p)(module.addresses["f"])() == address
        assert module.cached is cached
        assert "bound.0" in module.assembly()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (llvm.llvm, "get_host_cpu_name", lambda: "generic"),
        (llvm, "_host_features", llvm.llvm.FeatureMap),
        (llvm.llvmlite, "__version__", "0.0"),
        (llvm.np, "__version__", "2.0.99"),
    ],
    ids=["processor", "features", "llvmlite", "numpy"],
)
def test_code_for_another_machine_is_not_used(cache, monkeypatch, owner, name, value):
    was_cached()
    monkeypatch.setattr(owner, name, value)
    other = llvm._Compiler()
    monkeypatch.setattr(llvm, "_compiler", lambda: other)
    assert [was_cached(), was_cached()] == [False, True]


def _replace_by(make):
    def damage(entry, other):
        entry.unlink()
        make(entry, other)

    return damage


DAMAGE = {
    "empty": lambda entry, _: entry.write_bytes(b""),
    "truncated": lambda entry, _: entry.write_bytes(entry.read_bytes()[:-1]),
    "altered": lambda entry, _: entry.write_bytes(entry.read_bytes().replace(b"\xc3", b"\xcc")),
    "another entry": lambda entry, other: entry.write_bytes(other.read_bytes()),
    "huge": lambda entry, _: os.truncate(entry, 2**36),
    "group can write": lambda entry, _: entry.chmod(0o620),
    "anyone can write": lambda entry, _: entry.chmod(0o602),
    "link": lambda entry, _: entry.symlink_to(entry.rename(entry.with_name("moved"))),
    "pipe": _replace_by(lambda entry, _: os.mkfifo(entry, 0o600)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_entry_is_replaced(cache, damage):
    was_cached(1)
    (other,) = cache.iterdir()
    was_cached(2)
    (entry,) = set(cache.iterdir()) - {other}
    DAMAGE[damage](entry, other)
    assert [was_cached(2), was_cached(2)] == [False, True]


def test_the_cache_is_private_whatever_the_umask(cache):
    previous = os.umask(0)
    try:
        was_cached()
    finally:
        os.umask(previous)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.iterdir())]
    assert modes == [0o700, 0o600]


@pytest.mark.parametrize("fault", ["group", "anyone", "owner"])
def test_a_directory_that_others_can_write_is_not_used(cache, monkeypatch, fault):
    was_cached(1)
    if fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
    else:
        cache.chmod({"group": 0o770, "anyone": 0o1707}[fault])
    assert [was_cached(1), was_cached(2)] == [False, False]
    assert len(list(cache.iterdir())) == 1
    assert "user" in disk_cache.describe().problem
    with pytest.raises(PermissionError):
        disk_cache.clear()


def test_a_read_only_cache_still_serves(cache, monkeypatch):
    def refuse(*args):
        raise OSError(errno.EROFS, "Read-only file system")

    was_cached(1)
    # Permissions alone would not stop root.
    opener = disk_cache._open_in
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(
        disk_cache, "_open_in", lambda *a: refuse() if a[-1] & os.O_CREAT else opener(*a)
    )
    assert [was_cached(n) for n in (1, 2, 2)] == [True, False, False]


def test_a_write_that_runs_out_of_room_leaves_nothing(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        cached = was_cached()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (cached, list(cache.iterdir())) == (False, [])


def test_a_path_that_is_no_directory_switches_the_cache_off(monkeypatch):
    monkeypatch.setenv("SOT_CACHE_DIR", os.devnull)
    assert [was_cached(), was_cached()] == [False, False]
    assert disk_cache.describe().problem == os.strerror(errno.ENOTDIR)


def test_the_default_place_is_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setenv("SOT_CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    for given, used in [(tmp_path / "x", tmp_path / "x"), ("relative", tmp_path / ".cache")]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(given))
        was_cached()
        assert disk_cache.describe()[:2] == (used / "sot", 1)


def test_the_least_recently_used_entries_make_room(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 16 * 3 * 4096)
    names = [disk_cache.entry_name(number) for number in range(200)]
    *old, new = [name for name in names if name[0] == "a"][:4]
    for age, name in enumerate(old):
        disk_cache.store(name, b"code")
        os.utime(cache / name, (age, age))
    assert disk_cache.load(old[0]) == b"code"
    disk_cache.store(new, b"code")
    assert sorted(os.listdir(cache)) == sorted([old[0], old[2], new])

    (cache / "notes.txt").write_bytes(bytes(disk_cache.MAX_BYTES))
    for number, name in enumerate(names):
        disk_cache.store(name, bytes(100 * number))
        assert disk_cache.describe().size <= disk_cache.MAX_BYTES
    assert disk_cache.load(names[-1]) is None  # more than its share
    assert disk_cache.describe().entries == disk_cache.clear() >= 16
    assert os.listdir(cache) == ["notes.txt"]


def test_a_kill_in_the_middle_of_a_write_does_no_harm(cache):
    name = disk_cache.entry_name("killed")
    script = f"""
import resource, signal
from sot_runtime._lower import disk_cache
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
disk_cache.store({name!r}, bytes(1000))
"""
    with python(script) as child:
        assert child.wait() == -signal.SIGXFSZ
    assert [path.stat().st_size for path in cache.iterdir()] == [100]
    assert disk_cache.load(name) is None
    disk_cache.store(name, b"code")
    assert disk_cache.load(name) == b"code"
    assert disk_cache.clear() == 2


def test_racing_writers_and_evictions_never_give_wrong_code(cache):
    script = """
from sot_runtime._lower import disk_cache
disk_cache.MAX_BYTES = 16 * 2 * 8192
hits = 0
for turn in range(600):
    name, code = disk_cache.entry_name(turn % 40), bytes([turn % 40]) * 5000
    disk_cache.store(name, code)
    assert (found := disk_cache.load(name)) in (code, None)
    hits += found is not None
print(hits)
"""
    for child in [python(script) for _ in range(3)]:
        assert int(child.communicate()[0]) > 0
    assert disk_cache.describe().size <= 16 * 2 * 8192
