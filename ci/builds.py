"""Builds each package once for each interpreter, for however many nox sessions want it."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import shutil
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nox

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("sot-symbolic", "sot-guards", "sot-infermeta", "sot-sir", "sot-runtime")


def directory(package: str) -> Path:
    return ROOT / "packages" / package


def settings(package: str) -> dict[str, Any]:
    return tomllib.loads((directory(package) / "pyproject.toml").read_text())


def is_native(package: str) -> bool:
    return (directory(package) / "CMakeLists.txt").exists()


def _fingerprint(package: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory(package).rglob("*")):
        parts = path.relative_to(directory(package)).parts
        is_output = path.suffix == ".so" or any(p.startswith((".", "__pycache__")) for p in parts)
        if path.is_file() and not is_output:
            digest.update(repr((parts, hashlib.sha256(path.read_bytes()).digest())).encode())
    return digest.hexdigest()


@contextlib.contextmanager
def _product(session: nox.Session, name: str, recipe: str) -> Iterator[tuple[Path, bool]]:
    """A directory, and whether the caller must fill it. Other sessions wait until it has."""
    path = session.cache_dir.resolve() / name
    stamp = path / "recipe"
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stale = not stamp.exists() or stamp.read_text() != recipe
        if stale:
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
        yield path, stale
        stamp.write_text(recipe)


def _builder(session: nox.Session, interpreter: str) -> Path:
    """An environment with every package's build requirements."""
    needed = {each for name in PACKAGES for each in settings(name)["build-system"]["requires"]}
    needed |= {"build", "cmake", "ninja"}
    with _product(session, f"builder-{interpreter}", repr(sorted(needed))) as (path, stale):
        if stale:
            python = Path(session.bin, "python").resolve()
            session.run(sys.executable, "-m", "virtualenv", "-p", python, path, external=True)
            session.run(path / "bin/pip", "install", "-q", "--no-compile", *needed, external=True)
    return path


def build(session: nox.Session, package: str) -> tuple[Path, Path]:
    """A package's sdist, and the wheel built from that for the session's interpreter."""
    script = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"
    interpreter = str(session.run("python", "-c", script, silent=True, log=False)).strip()
    name = f"{package}-{interpreter if is_native(package) else 'any'}"
    with _product(session, name, _fingerprint(package)) as (path, stale):
        if stale:
            python = _builder(session, interpreter) / "bin/python"
            command = "-m", "build", "--no-isolation", "--outdir", str(path), directory(package)
            session.run(python, *command, silent=True, external=True)
    return next(path.glob("*.tar.gz")), next(path.glob("*.whl"))
