"""Runs pytest as on an older x86-64: `python tests/x86_levels.py LEVEL [ARGUMENT...]`.

NumPy, OpenBLAS, glibc and LLVM are each told to use no more than that level has. The routines of
`native/` still ask the processor, so only an emulator can run their narrower forms.
"""

import os
import sys

_V2 = "sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"
_V3 = *_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"
_AVX512 = "-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL"
# What LLVM may use, how the names start that NumPy must give up, OpenBLAS's core and glibc's mask.
LEVELS = {
    "x86-64-v3": (_V3, ("X86_V4", "AVX512"), "Haswell", _AVX512),
    "x86-64-v2": (_V2, ("X86_V", "AVX", "F16C", "FMA"), "Nehalem", f"{_AVX512},-AVX2,-AVX,-FMA"),
    "x86-64": (_V2[:2], ("X86_V", "AVX", "F16C", "FMA"), "Nehalem", f"{_AVX512},-AVX2,-AVX,-FMA"),
}


def environment(level):
    from numpy._core._multiarray_umath import __cpu_dispatch__ as dispatched

    _, given_up, core, mask = LEVELS[level]
    return {
        "NPY_DISABLE_CPU_FEATURES": " ".join(n for n in dispatched if n.startswith(given_up)),
        "OPENBLAS_CORETYPE": core,
        "GLIBC_TUNABLES": f"glibc.cpu.hwcaps={mask}",
        "SOT_TEST_X86_LEVEL": level,
    }


def restrict_llvm():
    """Call this before anything is compiled."""
    if level := os.environ.get("SOT_TEST_X86_LEVEL"):
        from llvmlite import binding

        features = binding.FeatureMap.fromkeys(binding.get_host_cpu_features(), False)
        features.update(dict.fromkeys([*LEVELS[level][0], "64bit", "cmov", "cx8", "fxsr"], True))
        binding.get_host_cpu_name, binding.get_host_cpu_features = lambda: level, lambda: features


if __name__ == "__main__":
    _, chosen, *arguments = sys.argv
    command = [sys.executable, "-m", "pytest", *arguments]
    os.execve(sys.executable, command, os.environ | environment(chosen))
