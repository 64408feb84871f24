"""The workspace's checks. `nox` runs the default ones, and `nox --list` names them all."""

from __future__ import annotations

import os
import shutil
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nox

nox.needs_version = ">=2024.3.2"
nox.options.default_venv_backend = "venv"

ROOT = Path(__file__).resolve().parent
PACKAGES = ("sot-symbolic", "sot-guards", "sot-infermeta", "sot-sir", "sot-runtime")
SOURCES = [str(ROOT / "packages" / package / "src") for package in PACKAGES]

# Held to one series each, so that a new release of a tool cannot fail code that has not changed.
LINTERS = ("ruff~=0.17.8", "clang-format~=23.1.5", "import-linter~=2.18.0")
MYPY = "mypy~=2.5.0"

VERSIONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
OLDEST_NUMPY = "numpy==2.0.*"

_wheels: dict[tuple[str, str], Path] = {}  # by package and interpreter, in this run of nox


def directory(package: str) -> Path:
    return ROOT / "packages" / package


def project(package: str) -> dict[str, Any]:
    return dict(tomllib.loads((directory(package) / "pyproject.toml").read_text())["project"])


def with_lower_layers(package: str) -> list[str]:
    """The package and those of ours that it depends on, lowest first."""
    needed = {package}
    for requirement in project(package).get("dependencies", ()):
        for lower in filter(requirement.startswith, PACKAGES):
            needed.update(with_lower_layers(lower))
    return sorted(needed, key=PACKAGES.index)


def empty_directory(session: nox.Session, name: str) -> Path:
    path = session.cache_dir.resolve() / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def wheel(session: nox.Session, package: str) -> Path:
    """A package's wheel, built from its sdist, once a run for each interpreter."""
    script = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"
    interpreter = str(session.run("python", "-c", script, silent=True, log=False)).strip()
    if (package, interpreter) not in _wheels:
        output = empty_directory(session, f"{package}-{interpreter}")
        session.install("build")
        session.run("python", "-m", "build", "-o", output, directory(package), silent=True)
        (_wheels[package, interpreter],) = output.glob("*.whl")
    return _wheels[package, interpreter]


def install(session: nox.Session, packages: Iterable[str], *requirements: str) -> None:
    """Install our packages by path: on an index, these names may be someone else's."""
    wheels = [str(wheel(session, package)) for package in packages]
    # A reused environment holds older code under the same version numbers.
    session.run("python", "-m", "pip", "uninstall", "--yes", *PACKAGES, silent=True)
    session.install(*wheels, *requirements)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the direction of imports."""
    session.install(*LINTERS)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    native = [
        path.relative_to(ROOT)
        for pattern in ("*/native/**/*", "*/include/**/*")
        for path in sorted(ROOT.glob(f"packages/{pattern}"))
        if path.suffix in (".cpp", ".h")
    ]
    session.run("clang-format", "--dry-run", "--Werror", *native)
    session.run("lint-imports", env={"PYTHONPATH": os.pathsep.join(SOURCES)})


@nox.session
def types(session: nox.Session) -> None:
    """Check the sources with mypy, strictly. Stubs stand in for the native modules."""
    third_party = {
        requirement
        for package in PACKAGES
        for requirement in project(package).get("dependencies", ())
        if not requirement.startswith(PACKAGES)
    }
    session.install(MYPY, "nox", *sorted(third_party))
    session.run("mypy", "--strict", *SOURCES, "noxfile.py", "ci")


def test_requirements(*packages: str) -> list[str]:
    extras = (project(name).get("optional-dependencies", {}).get("test", ()) for name in packages)
    return ["pytest", "hypothesis", *(requirement for extra in extras for requirement in extra)]


def add_test_session(package: str) -> None:
    def test(session: nox.Session) -> None:
        install(session, with_lower_layers(package), *test_requirements(package))
        session.chdir(directory(package))
        session.run("pytest", *session.posargs)

    test.__doc__ = f"Test {package}, installed with only its lower layers."
    nox.session(name=package.removeprefix("sot-"))(test)


for _package in PACKAGES:
    add_test_session(_package)


@nox.session(default=False, python=VERSIONS)
def cpython(session: nox.Session) -> None:
    """Test every package on one CPython, which is looked for on PATH as python3.N."""
    install(session, PACKAGES, *test_requirements(*PACKAGES))
    for package in PACKAGES:
        session.chdir(directory(package))
        session.run("pytest", *session.posargs)


@nox.session(default=False, name="oldest-numpy")
def oldest_numpy(session: nox.Session) -> None:
    """Test the rules and the array functions against the oldest NumPy that we accept."""
    if sys.version_info >= (3, 13):
        session.skip(f"{OLDEST_NUMPY} has no wheels past Python 3.12")
    install(session, PACKAGES, OLDEST_NUMPY, *test_requirements(*PACKAGES))
    for package, tests in (("sot-infermeta", "tests"), ("sot-runtime", "tests/arrays")):
        session.chdir(directory(package))
        session.run("pytest", tests, *session.posargs)


@nox.session(default=False, reuse_venv=False)
@nox.parametrize("package", PACKAGES, ids=[package.removeprefix("sot-") for package in PACKAGES])
def sdist(session: nox.Session, package: str) -> None:
    """Install a package and its lower layers from their sdists, and import it."""
    install(session, with_lower_layers(package))
    session.run("python", "-I", "ci/check_installed.py", package.replace("-", "_"))


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Run each script directly under benchmarks/, or those named after `--`."""
    scripts = {path.stem: path for path in sorted(ROOT.glob("benchmarks/[!_]*.py"))}
    if not scripts:
        session.error("there is no script under benchmarks/")
    if unknown := [name for name in session.posargs if name not in scripts]:
        session.error(f"no benchmark is named {unknown[0]!r}; there are {', '.join(scripts)}")
    install(session, PACKAGES, "scipy", "scikit-learn")
    for name in session.posargs or scripts:
        session.run("python", scripts[name])
