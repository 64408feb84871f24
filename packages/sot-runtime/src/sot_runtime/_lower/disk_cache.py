"""Machine code kept between processes. Whatever is wrong with the cache counts as a miss.

An entry is one file, named by its key, that holds a checksum and then the code. It appears by a
rename, so nothing is locked, and the checksum makes up for not syncing it to the disk.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 64 * 2**20
# The entries that start with one hexadecimal digit share a sixteenth of that, so that a write
# need not look at the others.
_SHARES = 16
_BLOCK = 4096  # a file takes whole blocks
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The directory may hold other files, which are never touched. The last part marks a draft.
_OUR_NAME = re.compile(r"[0-9a-f]{64}\.sot(\.[0-9a-f]{16})?")


class Description(NamedTuple):
    directory: Path
    entries: int
    size: int  # in bytes, like the limit
    limit: int
    problem: str | None  # why it cannot be used


class _Entry(NamedTuple):
    last_used: int
    size: int
    name: str


def _location() -> Path:
    if chosen := os.environ.get("SOT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    return Path(base, "sot") if os.path.isabs(base) else Path(os.devnull)  # no home, no cache


def _require_private(status: os.stat_result) -> None:
    if status.st_uid != os.geteuid():
        raise PermissionError(errno.EPERM, "It belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(errno.EPERM, "Other users can write to it")


@contextmanager
def _opened_directory() -> Iterator[int]:
    """Files are reached through this descriptor, so what was checked cannot be swapped."""
    directory = os.open(_location(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(os.fstat(directory))
        yield directory
    finally:
        os.close(directory)


def _open_in(directory: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=directory)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _in_blocks(size: int) -> int:
    return max(-(-size // _BLOCK), 1) * _BLOCK


def _entries(directory: int, prefix: str = "") -> list[_Entry]:
    found = []
    for name in os.listdir(directory):
        if name.startswith(prefix) and _OUR_NAME.fullmatch(name):
            with suppress(FileNotFoundError):  # another process has removed it
                status = os.lstat(name, dir_fd=directory)
                found.append(_Entry(status.st_mtime_ns, _in_blocks(status.st_size), name))
    return found


def _remove(directory: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=directory)


def _evict(directory: int, prefix: str) -> None:
    room = MAX_BYTES // _SHARES
    for entry in sorted(_entries(directory, prefix), reverse=True):
        room -= entry.size
        if room < 0:
            _remove(directory, entry.name)


def entry_name(*key: object) -> str:
    """The name for code that depends on nothing but `key`, whose `repr` must say all of it."""
    return f"{hashlib.sha256(repr(key).encode()).hexdigest()}.sot"


def load(name: str) -> bytes | None:
    with (
        suppress(OSError),
        _opened_directory() as directory,
        open(name, "rb", opener=partial(_open_in, directory)) as file,
    ):
        status = os.fstat(file.fileno())
        _require_private(status)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES // _SHARES:
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(name, code):
                with suppress(OSError):  # a read-only cache still serves
                    os.utime(file.fileno())
                return code
    return None


def store(name: str, code: bytes) -> None:
    content, draft = _checksum(name, code) + code, f"{name}.{os.urandom(8).hex()}"
    if len(content) > MAX_BYTES // _SHARES:
        return
    with suppress(OSError):
        os.makedirs(_location(), 0o700, exist_ok=True)
        with _opened_directory() as directory:
            try:
                with open(draft, "xb", opener=partial(_open_in, directory)) as file:
                    file.write(content)
                os.replace(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                _remove(directory, draft)
            _evict(directory, name[0])


def describe() -> Description:
    entries, problem = [], None
    try:
        with _opened_directory() as directory:
            entries = _entries(directory)
    except FileNotFoundError:
        pass  # the first write makes it
    except OSError as error:
        problem = error.strerror
    size = sum(entry.size for entry in entries)
    return Description(_location(), len(entries), size, MAX_BYTES, problem)


def clear() -> int:
    """Remove every entry, and return how many there were. Raises `OSError` if it cannot."""
    with suppress(FileNotFoundError), _opened_directory() as directory:
        entries = _entries(directory)
        for entry in entries:
            _remove(directory, entry.name)
        return len(entries)
    return 0
