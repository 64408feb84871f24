"""Other processes and other threads, for tests that must not depend on when those get to run."""

import os
import subprocess
import sys
import textwrap
import threading
import time

PATIENCE = 300  # seconds. Only a fault makes a test wait for this long.


def output_of(program, *arguments, **environment):
    """What a program prints. It must end well and say nothing on stderr."""
    inherited = {name: text for name, text in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(
        [
            sys.executable,
            "-W",
            "ignore::DeprecationWarning",
            "-c",
            textwrap.dedent(program),
            *arguments,
        ],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def releases_the_gil(work):
    """Whether another thread gets to run during some call of `work`, without asking for a turn."""
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: go.wait() and ran.append(True))
    thread.start()
    sys.setswitchinterval(2 * PATIENCE)
    try:
        go.set()
        deadline = time.monotonic() + PATIENCE
        while not ran and time.monotonic() < deadline:
            work()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        thread.join()
