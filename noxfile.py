"""The workspace's checks. `nox` runs the default ones, and `nox --list` names them all."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).resolve().parent / "ci"))

from builds import PACKAGES, ROOT, build, directory, is_native, settings

nox.needs_version = ">=2026.10.20"
nox.options.default_venv_backend = "virtualenv"
nox.options.allow_parallel = True
nox.options.parallel = 2  # while one session builds or installs, another can test

SOURCES = [str(directory(package) / "src") for package in PACKAGES]
MATRIX = tomllib.loads((ROOT / "ci/wheel_matrix.toml").read_text())

# Held to one series each, so that a new release of a tool cannot fail code that has not changed.
LINTERS = ("ruff~=0.17.8", "clang-format~=23.1.5", "import-linter~=2.18.0")
MYPY = "mypy~=2.5.0"
HYPOTHESIS = "hypothesis~=6.179.0"  # another series may draw other programs from the same seeds

OLDEST = ("numpy==2.0.*", "llvmlite==0.45.*")
PEERS = ("numba", "torch==2.13.0")
ON_ALL_CORES = ("--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")
NUMERIC = tuple(
    f"tests/{name}"
    for name in ("arithmetic", "arrays", "kernels", "conformance", "test_express_loops.py")
)
# The tests of the native routines that are built for several widths of vector.
ROUTINES = tuple(
    f"tests/{name}.py"
    for name in ("arrays/test_array_routines", "arrays/test_array_products", "trust/test_bounds")
)


def requirements(package: str, extra: str | None = None) -> list[str]:
    project = settings(package)["project"]
    if extra is None:
        return list(project.get("dependencies", ()))
    return list(project.get("optional-dependencies", {}).get(extra, ()))


def with_lower_layers(package: str) -> list[str]:
    """The package and those of ours that it depends on, lowest first."""
    needed = {package}
    for requirement in requirements(package):
        for lower in filter(requirement.startswith, PACKAGES):
            needed.update(with_lower_layers(lower))
    return sorted(needed, key=PACKAGES.index)


def install(session: nox.Session, packages: Iterable[str], *others: str) -> None:
    """Install our packages by path: on an index, these names may be someone else's."""
    wheels = [str(build(session, package)[1]) for package in packages]
    # A reused environment holds older code under the same version numbers.
    session.run("python", "-m", "pip", "uninstall", "--yes", *PACKAGES, silent=True)
    session.install("--no-compile", *wheels, *others)


def test_requirements(*packages: str) -> list[str]:
    extras = (requirement for name in packages for requirement in requirements(name, "test"))
    return ["pytest", "pytest-xdist", HYPOTHESIS, *extras]


def run_tests(session: nox.Session, package: str, *arguments: str) -> None:
    session.chdir(directory(package))
    # The libraries' tests are over before more workers would have started.
    workers = ON_ALL_CORES if package == "sot-runtime" else ()
    session.run("pytest", *workers, *arguments, *session.posargs)


def add_test_session(package: str) -> None:
    def test(session: nox.Session) -> None:
        install(session, with_lower_layers(package), *test_requirements(package))
        session.run("python", "-I", "ci/check_installed.py", package.replace("-", "_"))
        run_tests(session, package, "-m", "not slow")

    test.__doc__ = f"Test {package}, installed with only its lower layers."
    nox.session(name=package.removeprefix("sot-"))(test)


add_test_session("sot-runtime")  # first, since it takes longest


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting, the direction of imports and the ranges between layers."""
    session.install("--no-compile", *LINTERS, "packaging")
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
    session.run("python", "ci/check_layers.py", "packages")


@nox.session
def types(session: nox.Session) -> None:
    """Check the sources with mypy, strictly. Stubs stand in for the native modules."""
    needed = {each for package in PACKAGES for each in requirements(package)}
    third_party = sorted(each for each in needed if not each.startswith(PACKAGES))
    session.install("--no-compile", MYPY, "nox", *third_party)
    session.run("mypy", "--strict", *SOURCES, "noxfile.py", "ci")


for _package in PACKAGES[:-1]:
    add_test_session(_package)


@nox.session
def mpi(session: nox.Session) -> None:
    """Test sharded arrays on real ranks. It needs mpiexec on PATH."""
    if not shutil.which("mpiexec"):
        is_required = os.environ.get("SOT_TEST_MPI") == "required"
        (session.error if is_required else session.skip)("there is no mpiexec on PATH")
    install(session, PACKAGES, "pytest", "scipy", *requirements("sot-runtime", "mpi"))
    session.chdir(directory("sot-runtime"))  # each job fills the cores by itself
    tests = "tests/sharding/test_mpi_jobs.py"
    session.run("pytest", tests, *session.posargs, env={"SOT_TEST_MPI": "required"})


@nox.session(default=False)
def dask(session: nox.Session) -> None:
    """Test compiled functions in Dask and xarray, on threads and on a local cluster."""
    install(session, PACKAGES, "pytest", "dask[array,distributed]", "xarray")
    session.chdir(directory("sot-runtime"))
    tests = "tests/sharding/test_dask.py", "tests/test_documented_examples.py"
    session.run("pytest", "-m", "dask", *tests, *session.posargs)


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the runtime's slow tests. One needs Chromium on PATH."""
    install(session, PACKAGES, *test_requirements("sot-runtime"), "ipython", "scikit-learn", MYPY)
    run_tests(session, "sot-runtime", "-m", "slow and not (peers or mpi or dask or soak)")


@nox.session(default=False)
def fuzz(session: nox.Session) -> None:
    """Compare 20,000 fresh random programs with plain Python. `-- --help` lists the options."""
    install(session, PACKAGES, *test_requirements("sot-runtime"))
    script = directory("sot-runtime") / "tests/random_programs/fuzz.py"
    session.run("python", script, *session.posargs)


@nox.session(default=False)
def soak(session: nox.Session) -> None:
    """Look for leaks over millions of calls, inject faults densely, and use arrays of gigabytes."""
    install(session, PACKAGES, *test_requirements("sot-runtime"))
    run_tests(session, "sot-runtime", "-m", "soak", "--numprocesses=0")


@nox.session(default=False, reuse_venv=False)
def sanitizers(session: nox.Session) -> None:
    """Test the native modules under GCC's AddressSanitizer and UndefinedBehaviorSanitizer."""
    flags = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
    building = {"CXXFLAGS": flags, "SKBUILD_CMAKE_BUILD_TYPE": "None"}
    sources = (str(directory(package)) for package in PACKAGES)
    session.install("--no-compile", *sources, *test_requirements(*PACKAGES), env=building)
    # Python links neither library, and ASan must find C++'s `throw` as it starts.
    queries = (f"-print-file-name={name}" for name in ("libasan.so", "libstdc++.so"))
    found = (str(session.run("gcc", each, silent=True, external=True)) for each in queries)
    session.env["LD_PRELOAD"] = " ".join(map(str.strip, found))
    # Its harmless warnings would fail the tests that want nothing on stderr.
    log = Path(session.create_tmp(), "asan").resolve()
    session.log(f"ASan reports to {log}.PID")
    session.env["ASAN_OPTIONS"] = f"detect_leaks=0:allocator_may_return_null=1:log_path={log}"
    session.env["PYTHONMALLOC"] = "malloc"
    run_tests(session, "sot-guards", "--capture=sys")
    run_tests(session, "sot-runtime", "--capture=sys", "-m", "not slow and not unsanitized")


@nox.session(default=False, name="guard-pages")
def guard_pages(session: nox.Session) -> None:
    """Test generated code with an unreadable page after every array, and then before it."""
    install(session, PACKAGES, *test_requirements("sot-runtime"))
    for side in ("end", "start"):
        run_tests(session, "sot-runtime", f"--guard-pages={side}", "-m", "not slow", *NUMERIC)


@nox.session(default=False, name="x86-levels")
def x86_levels(session: nox.Session) -> None:
    """Compare with NumPy as on older processors. The last run needs QEMU's user-mode emulator."""
    install(session, PACKAGES, *test_requirements("sot-runtime"))
    session.chdir(directory("sot-runtime"))
    for level in ("x86-64-v3", "x86-64-v2", "x86-64"):
        arguments = *ON_ALL_CORES, "-m", "not slow", *NUMERIC, *session.posargs
        session.run("python", "tests/x86_levels.py", level, *arguments)
    # QEMU 7.2's AVX2 is no use here: NumPy's own argsort goes wrong on it.
    python = "qemu-x86_64", "-cpu", "Nehalem", str(Path(session.bin, "python"))
    tests = "-m", "not slow", *ROUTINES, *session.posargs
    session.env["OPENBLAS_CORETYPE"] = "Nehalem"  # an inherited choice may need newer instructions
    session.run(*python, "-m", "pytest", *tests, external=True)


@nox.session(default=False)
def peers(session: nox.Session) -> None:
    """Run the tests that need Numba and PyTorch."""
    install(session, PACKAGES, *test_requirements("sot-runtime"), *PEERS)
    run_tests(session, "sot-runtime", "-m", "peers")


@nox.session(default=False, python=MATRIX["cpython"][-1])
def newest(session: nox.Session) -> None:
    """Run the tests that depend most on the versions of CPython and NumPy, on the newest."""
    install(session, PACKAGES, *test_requirements(*PACKAGES))
    for package in ("sot-guards", "sot-infermeta"):
        run_tests(session, package)
    same_everywhere = (f"--ignore=tests/{name}" for name in ("cuda", "kernels", "random_programs"))
    run_tests(session, "sot-runtime", "-m", "not slow", *same_everywhere)


@nox.session(default=False)
def cuda(session: nox.Session) -> None:
    """Test the CUDA back end without a GPU: simulate every kernel, and have ptxas assemble it."""
    nvidia = *requirements("sot-runtime", "cuda"), "nvidia-cuda-nvcc"
    install(session, PACKAGES, *test_requirements("sot-runtime"), *nvidia)
    session.env["SOT_TEST_GPU"] = "assembled"
    run_tests(session, "sot-runtime", "tests/cuda", "--ignore=tests/cuda/test_gpu_conformance.py")


@nox.session(default=False, python=MATRIX["cpython"])
def cpython(session: nox.Session) -> None:
    """Test every package on one CPython, which is looked for on PATH as python3.N."""
    install(session, PACKAGES, *test_requirements(*PACKAGES))
    for package in PACKAGES:
        run_tests(session, package, "-m", "not slow")


@nox.session(default=False, name="oldest-numpy")
def oldest_numpy(session: nox.Session) -> None:
    """Test the rules and the array functions with the oldest NumPy and llvmlite that we accept."""
    if sys.version_info >= (3, 13):
        session.skip(f"{OLDEST[0]} has no wheels past Python 3.12")
    install(session, PACKAGES, *OLDEST, *test_requirements(*PACKAGES))
    run_tests(session, "sot-infermeta")
    run_tests(session, "sot-runtime", "-m", "not slow", "tests/arrays")


@nox.session(default=False, reuse_venv=False)
@nox.parametrize("package", PACKAGES, ids=[package.removeprefix("sot-") for package in PACKAGES])
def sdist(session: nox.Session, package: str) -> None:
    """Install a package and its lower layers from their sdists, and import it."""
    install(session, with_lower_layers(package))
    session.run("python", "-I", "ci/check_installed.py", package.replace("-", "_"))


def distribute(session: nox.Session) -> list[str]:
    """Put each package's sdist and repaired wheel in dist/, and give the wheels."""
    if platform.machine() != MATRIX["machine"]:
        session.error(f"ci/wheel_matrix.toml has no wheels for {platform.machine()}")
    session.install("--no-compile", "auditwheel", "patchelf")
    output = ROOT / "dist"
    output.mkdir(exist_ok=True)
    wheels = []
    for package in PACKAGES:
        source, wheel = build(session, package)
        shutil.copy(source, output)
        with tempfile.TemporaryDirectory() as repaired:
            if is_native(package):
                session.run("auditwheel", "repair", "--wheel-dir", repaired, wheel, silent=True)
                (wheel,) = Path(repaired).iterdir()
            wheels.append(str(shutil.copy(wheel, output)))
    return wheels


def try_quickstart(session: nox.Session, sources: list[str], *, has_compiler: bool) -> None:
    """Install with pip and with uv, each in an empty environment outside the checkout."""
    session.install("uv")
    python, uv = Path(session.bin, "python"), Path(session.bin, "uv")
    installers: list[list[str | Path]] = [[python, "-m", "pip"], [uv, "--no-config", "pip"]]
    for installer in installers:
        with tempfile.TemporaryDirectory() as home, session.chdir(home):
            session.run(python, "-m", "venv", "--without-pip", "env")
            shutil.copy(ROOT / "examples/quickstart.py", home)
            tools = Path(home, "env/bin")
            environment = {"SOT_CACHE_DIR": f"{home}/cache"}
            environment |= {} if has_compiler else {"PATH": str(tools)}
            where = "--python", str(tools / "python")
            verb = ["install", *where] if installer[0] == uv else [*where, "install"]
            session.run(*installer, *verb, *sources, env=environment, silent=True)
            session.run(tools / "python", "quickstart.py", env=environment, external=True)
            session.run(tools / "sot", "info", env=environment, external=True)


@nox.session(default=False)
def dist(session: nox.Session) -> None:
    """Build an sdist and a repaired wheel of each package in dist/, and try the wheels."""
    try_quickstart(session, distribute(session), has_compiler=False)


@nox.session(default=False, python=MATRIX["cpython"])
def wheels(session: nox.Session) -> None:
    """Do what `dist` does, for each CPython of ci/wheel_matrix.toml."""
    try_quickstart(session, distribute(session), has_compiler=False)


@nox.session(default=False, name="from-git")
def from_git(session: nox.Session) -> None:
    """Install the last commit from a git URL, and run the quickstart."""
    urls = [f"git+{ROOT.as_uri()}#subdirectory=packages/{package}" for package in PACKAGES]
    try_quickstart(session, urls, has_compiler=True)


@nox.session(default=False, allow_parallel=False)
def bench(session: nox.Session) -> None:
    """Run each script directly under benchmarks/, or those named after `--`."""
    scripts = {path.stem: path for path in sorted(ROOT.glob("benchmarks/[!_]*.py"))}
    if not scripts:
        session.error("there is no script under benchmarks/")
    if unknown := [name for name in session.posargs if name not in scripts]:
        session.error(f"no benchmark is named {unknown[0]!r}; there are {', '.join(scripts)}")
    others = "autograd", "jax", "matplotlib", "mpi4py", "numexpr", "scikit-learn", "scipy"
    install(session, PACKAGES, "--compile", *PEERS, *others)  # start-up is timed too
    for name in session.posargs or scripts:
        session.run("python", scripts[name])
