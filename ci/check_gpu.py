"""Build SOT, run its GPU tests and benchmarks on a real GPU, and write a report.

It fetches nothing. This Python needs NumPy, llvmlite, nanobind, pytest, pytest-xdist, the packages
of the `cuda` extra and CuPy, and PATH needs CMake, Ninja and a C++ compiler.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "packages/sot-runtime/tests/cuda"
WORKERS = min(os.cpu_count() or 1, 8)


class Report:
    """Written after each step, so that a run that is cut short still leaves one."""

    def __init__(self, path: Path, seconds: float, environment: dict[str, str]) -> None:
        self._path, self._environment = path, environment
        self._deadline = time.monotonic() + seconds
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# SOT on a GPU\n")

    def run(self, title: str, *command: str | Path) -> bool:
        print(f"{title}...", end=" ", flush=True)
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                status = subprocess.call(
                    command,
                    stdout=log,
                    stderr=log,
                    env=self._environment,
                    timeout=max(self._deadline - time.monotonic(), 1),
                )
                verdict = "FAILED" if status else "passed"
            except (OSError, subprocess.TimeoutExpired) as error:
                verdict = f"FAILED ({error})"
            log.seek(0)
            output = log.read()
        print(verdict, *([] if verdict == "passed" else output.splitlines()[-40:]), sep="\n")
        with self._path.open("a") as report:
            report.write(f"\n## {title}: {verdict}\n\n~~~~text\n{output}~~~~\n")
        return verdict == "passed"


def build(report: Report, site: Path, scratch: Path) -> bool:
    """With CMake itself, since pip would fetch the build back ends."""
    ask = sys.executable, "-m", "nanobind", "--cmake_dir"
    nanobind = subprocess.check_output(ask, text=True).strip()
    for package in sorted(ROOT.glob("packages/*/pyproject.toml")):
        source, folder = package.parent, scratch / package.parent.name
        stale = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(source / "src", site, ignore=stale, dirs_exist_ok=True)
        if (source / "CMakeLists.txt").exists():
            settings = {
                "CMAKE_BUILD_TYPE": "Release",
                "CMAKE_INSTALL_PREFIX": site,
                "Python_EXECUTABLE": sys.executable,
                "nanobind_DIR": nanobind,
            }
            configure = ["-GNinja", f"-S{source}", f"-B{folder}"]
            configure += [f"-D{name}={value}" for name, value in settings.items()]
            make = "--build", folder, "--target", "install"
            if not (
                report.run(f"Configure {source.name}", "cmake", *configure)
                and report.run(f"Build {source.name}", "cmake", *make)
            ):
                return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("report", nargs="?", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=570, help="the limit for the whole run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, python = Path(name), sys.executable
        paths = [str(scratch / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONUNBUFFERED": "1",
            "SOT_CACHE_DIR": str(scratch / "cache"),
            "SOT_TEST_GPU": "real",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX would take most of the memory
        }
        report = Report(options.report, options.seconds, environment)
        first = "import numpy, sot_runtime as s; s.jit(numpy.sum, device='cuda')(numpy.ones(99))"
        passed = (
            build(report, scratch / "site", scratch)
            and report.run("Installation", python, "-m", "sot_runtime", "info")
            and report.run("First kernel", python, "-c", first)
        )
        if passed:
            pytest = "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", f"-n{WORKERS}", TESTS
            passed = report.run("Tests", python, "-m", *pytest)
            passed &= report.run("Benchmarks", python, ROOT / "benchmarks/gpu.py")
    print(f"The report is in {options.report}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
