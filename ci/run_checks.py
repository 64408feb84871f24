"""Everything that CI checks. Run it with a Python that has nox, as `.ci/run` does."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
QUICKSTART = "pip install ./packages/* && python examples/quickstart.py"
SESSIONS = (
    # The first line is what plain `nox` runs.
    *("lint", "types", "symbolic", "guards", "infermeta", "sir", "runtime", "mpi"),
    *("newest", "slow", "cuda", "dask", "oldest-numpy", "dist"),
)


def nox(*arguments: str) -> bool:
    return subprocess.run([sys.executable, "-m", "nox", *arguments], cwd=ROOT).returncode == 0


def quickstart() -> bool:
    """Run the README's first command as a new user would, in an empty environment."""
    readme = ROOT / "README.md"
    if not readme.is_file() or QUICKSTART not in readme.read_text():
        print(f"README.md does not give the command that CI checks: {QUICKSTART}", flush=True)
        return False
    with tempfile.TemporaryDirectory() as home:
        venv.create(home, with_pip=True, symlinks=True)
        path = os.pathsep.join([str(Path(home, "bin")), os.environ["PATH"]])
        environment = os.environ | {"PATH": path, "VIRTUAL_ENV": home}
        return subprocess.run(QUICKSTART, shell=True, cwd=ROOT, env=environment).returncode == 0


def main() -> int:
    os.environ["SOT_TEST_MPI"] = "required"  # here a skip is a failure
    # One run of nox builds each wheel once. Both run even if one fails, to show every failure.
    sessions = nox("--error-on-missing-interpreters", "--sessions", *SESSIONS)
    results = {"nox": sessions, QUICKSTART: quickstart()}
    for command, passed in results.items():
        print(f"{'passed' if passed else 'FAILED'}: {command}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
