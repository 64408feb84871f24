"""From a kernel's LLVM text to PTX, with the functions of libdevice that it calls."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from sot_runtime._lower import disk_cache
from sot_runtime._lower.llvm import lock, run_once

from .text import NAME

TRIPLE = "nvptx64-nvidia-cuda"
# The oldest that CUDA 13 runs on. The driver compiles the PTX for whatever GPU it has.
ARCHITECTURE = 75
_FEATURES = "+ptx70"
_C_FUNCTION = re.compile(rf"@(?!{NAME}\()(\w+)\(")


@functools.cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=f"sm_{ARCHITECTURE}", features=_FEATURES, opt=3)


@functools.cache
def libdevice() -> Path:
    from cuda.pathfinder import find_bitcode_lib

    return Path(find_bitcode_lib("device"))


def _target(module: Any) -> None:
    module.triple, module.data_layout = TRIPLE, str(_machine().target_data)


def _keep_only_kernel(module: Any) -> None:
    for function in module.functions:
        if not function.is_declaration and function.name != NAME:
            function.linkage = "internal"
    with llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options()) as builder:
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        run_once(passes, module, builder)


def _compile(text: str) -> str:
    text, calls = _C_FUNCTION.subn(r"@__nv_\1(", text)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        _target(module)
        module.verify()  # LLVM aborts the process on invalid IR
        if calls:
            library = llvm.parse_bitcode(libdevice().read_bytes(), context)
            _target(library)
            module.link_in(library)
            _keep_only_kernel(module)
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        with llvm.create_pass_builder(_machine(), options) as builder:
            run_once(builder.getModulePassManager(), module, builder)
        return str(_machine().emit_assembly(module))


def to_ptx(text: str) -> bytes:
    versions = llvmlite.__version__, str(libdevice()), libdevice().stat().st_mtime_ns
    entry = disk_cache.entry_name(TRIPLE, ARCHITECTURE, _FEATURES, versions, text)
    if (code := disk_cache.load(entry)) is None:
        with lock:
            code = _compile(text).encode()
        disk_cache.store(entry, code)
    return code
