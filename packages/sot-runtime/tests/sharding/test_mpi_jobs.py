"""Real jobs under `mpiexec`. Without MPI they are skipped, unless `SOT_TEST_MPI` is `required`."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[3]
# Open MPI otherwise refuses root and more ranks than cores, and may tie a rank to a busy core.
PERMISSIONS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
HANGS_AFTER = 900  # seconds

pytestmark = [pytest.mark.slow, pytest.mark.mpi]


@pytest.fixture(autouse=True)
def needs_mpi():
    if not (shutil.which("mpiexec") and importlib.util.find_spec("mpi4py")):
        is_required = os.environ.get("SOT_TEST_MPI") == "required"
        (pytest.fail if is_required else pytest.skip)("needs mpiexec on PATH, and mpi4py")


def job(ranks, *arguments):
    """With no ranks, there is no launcher."""
    launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
    environment = os.environ | PERMISSIONS | {"SOT_TEST_JOB": "1"}
    command = ["timeout", str(HANGS_AFTER), *launcher, sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, env=environment, text=True, **pipes)
    assert done.returncode != 124, f"the job hung:\n{done.stdout}"
    return done


def script(tmp_path, text):
    path = tmp_path / "job.py"
    path.write_text(f"import sys, numpy as np, sot_runtime as sot\n{textwrap.dedent(text)}")
    return path


@pytest.mark.parametrize("ranks", [4, 3, 2, 1])
def test_on_ranks(ranks):
    options = "-q", "--color=no", "--tb=short", "-p", "no:cacheprovider", "--capture=sys"
    done = job(ranks, "-m", "pytest", *options, HERE / "on_ranks")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count(" passed") == ranks
    assert ranks == 1 or "skipped" not in done.stdout


@pytest.mark.parametrize(
    ("ending", "shown"),
    [
        ("raise KeyError('alone')", ['job.py", line 6', "KeyError: 'alone'", "rank 1 failed"]),
        ("sys.exit()", ["rank 1 has exited, and rank 2 waits for it"]),
    ],
)
def test_a_rank_that_stops_ends_the_job(tmp_path, ending, shown):
    text = f"""
        mesh = sot.dist.Mesh()
        u = sot.dist.shard(np.ones(30), mesh, [0])
        if mesh.rank == 1:
            {ending}
        print("total", sot.jit(lambda u: (u[1:] + u[:-1]).sum())(u))
    """
    done = job(3, script(tmp_path, text))
    assert done.returncode != 0 and "total 58" not in done.stdout
    assert [each for each in shown if each not in done.stdout] == [], done.stdout


def test_a_rank_that_exits_before_the_first_mesh_ends_the_job(tmp_path):
    text = """
        import sot_runtime.dist
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            sys.exit()
        sot.dist.Mesh()
    """
    done = job(2, script(tmp_path, text))
    assert done.returncode != 0 and "rank 1 has exited, and rank 0 waits for it" in done.stdout


def test_the_launcher_of_another_mpi_is_an_error(tmp_path):
    text = """
        import os
        from mpi4py import MPI
        os.environ["PMI_SIZE"] = "2"
        sot.dist.Mesh()
    """
    done = job(0, script(tmp_path, text))
    assert done.returncode != 0 and "2 ranks were launched, but MPI sees this one" in done.stdout


def test_a_launcher_without_mpi4py_is_an_error(tmp_path):
    done = job(2, script(tmp_path, "sys.modules['mpi4py'] = None\nsot.dist.Mesh()"))
    assert done.returncode != 0 and "`mpi` extra" in done.stdout


@pytest.mark.skipif(not (REPOSITORY / "examples").exists(), reason="needs the repository")
def test_the_example_gives_one_answer_with_a_launcher_or_none():
    alone, three = (job(ranks, REPOSITORY / "examples/heat_on_ranks.py") for ranks in (0, 3))
    assert (alone.returncode, three.returncode) == (0, 0), alone.stdout + three.stdout
    assert "on 1 rank" in alone.stdout and "on 3 ranks" in three.stdout
    assert "communication [halo exchange]" in three.stdout
    assert alone.stdout.splitlines()[-1] == three.stdout.splitlines()[-1]
