"""What a bug report needs to say about the installation and the machine."""

from __future__ import annotations

import os
import platform
import sys
import textwrap
from collections.abc import Iterator
from importlib import metadata

from sot_runtime._lower import disk_cache
from sot_runtime._native import _frames

_PACKAGES = ("sot-runtime", "sot-sir", "sot-infermeta", "sot-symbolic", "sot-guards")
_FEATURES = ("avx", "sse4", "fma", "f16c", "bmi", "neon", "sve")  # the starts of those we use


def describe_cache() -> str:
    cache = disk_cache.describe()
    if cache.problem:
        return f"{cache.directory}: not in use. {cache.problem}"
    size = f"{cache.size / 2**20:.1f} of {cache.limit / 2**20:.0f} MiB"
    entries = "1 entry" if cache.entries == 1 else f"{cache.entries:,} entries"
    return f"{cache.directory}: {entries}, {size}"


def _version(package: str) -> str:
    found = next(iter(metadata.distributions(name=package)), None)
    return found.version if found else "not installed, and run from its source"


def _facts() -> Iterator[tuple[str, str]]:
    import llvmlite
    import llvmlite.binding as llvm
    import numpy as np

    from sot_runtime._cuda import describe_gpu
    from sot_runtime._native import _machine

    yield from ((package, _version(package)) for package in _PACKAGES)
    support = "" if _frames.SUPPORTED else " (not supported: functions run uncompiled)"
    yield "Python", f"{platform.python_implementation()} {sys.version}{support}"
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    yield "NumPy", f"{np.__version__}, with {blas.get('name')} {blas.get('version')}"
    yield "llvmlite", f"{llvmlite.__version__}, LLVM {'.'.join(map(str, llvm.llvm_version_info))}"
    yield "System", platform.platform()
    yield "CPU", f"{llvm.get_host_cpu_name()}, {_machine.get_threads()} threads by default"
    features = [name for name, present in llvm.get_host_cpu_features().items() if present]
    yield "CPU features", " ".join(sorted(name for name in features if name.startswith(_FEATURES)))
    yield "GPU", describe_gpu()
    yield "Cache", describe_cache()
    settings = [f"{name}={value!r}" for name, value in os.environ.items() if name[:4] == "SOT_"]
    yield "Environment", " ".join(sorted(settings)) or "no SOT_ variable is set"


def describe_installation() -> str:
    wrapper = textwrap.TextWrapper(100, subsequent_indent=" " * 15, break_on_hyphens=False)
    wrapper.break_long_words = False
    return "\n".join(wrapper.fill(f"{label:14} {text}") for label, text in _facts())
