"""The tests in on_ranks/ start MPI, so they run only in the jobs that `test_mpi_jobs.py` starts."""

import os

collect_ignore = [] if os.environ.get("SOT_TEST_JOB") else ["on_ranks"]
