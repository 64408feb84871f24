"""LLVM IR as text, and its compilation to machine code for this process."""

from __future__ import annotations

import functools
import importlib
import itertools
import os
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from . import disk_cache
from .loader import Loaded, Loader

_PASSES_VERSION = 1  # raise it when the same text should compile to other code
# Several of LLVM's optimisations take quadratic time. Longer text gets only the linear ones.
MAX_OPTIMISED_LINES = 40_000


class FunctionText:
    """The body of one function. Labels carry no `%`, and the first block is `entry`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.current_label = "entry"
        self._numbers = itertools.count()

    def value(self, instruction: str) -> str:
        """Append an instruction and return the name of its result."""
        name = self.new_name()
        self.lines.append(f"  {name} = {instruction}")
        return name

    def line(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def declare(self, text: str) -> None:
        """Note a whole `declare ...` line that the module needs."""
        self.declarations.add(text)

    def new_name(self) -> str:
        """A name for a value that is used before it is defined, as by a phi."""
        return f"%v{next(self._numbers)}"

    def new_label(self) -> str:
        return f"L{next(self._numbers)}"

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.current_label = label

    def render(self, header: str) -> str:
        """The whole function, given its `define ...` line without the brace."""
        labelled = bool(self.lines) and not self.lines[0].startswith(" ")
        return "\n".join([f"{header} {{", *([] if labelled else ["entry:"]), *self.lines, "}\n"])


def pointer_to(address: int) -> str:
    """A `ptr` constant, to pass or to call, for an address in this process.

    It is bound when the code is loaded, so the machine code is the same in every process.
    """
    return f"@address.{address}" if address else "null"


class Module:
    """Loaded machine code, which stays for as long as this object."""

    def __init__(self, loaded: Loaded, text: str, optimize: bool, cached: bool) -> None:
        self.addresses, self._keeper = loaded
        self.cached = cached  # whether it came from the disk cache
        self._text, self._optimize = text, optimize

    def assembly(self) -> str:
        with lock:
            return str(_compiler().emit(self._text, self._optimize, "assembly"))


@functools.cache
def _host_features() -> Any:
    return llvm.get_host_cpu_features()


def converts_halves() -> bool:
    """Whether the processor converts between float16 and float32."""
    return bool(_host_features().get("f16c"))


def has_fma() -> bool:
    """Whether the processor has a fused multiply-add. Only x86 lists it, as only x86 may not."""
    return bool(_host_features().get("fma", True))


def vector_bits() -> int:
    """The width of the host's widest vectors."""
    features = _host_features()
    return 512 if features.get("avx512f") else 256 if features.get("avx") else 128


def _linear_passes() -> Any:
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    return passes


def run_once(passes: Any, code: Any, builder: Any) -> None:
    """Run a pass manager and free it. Its `close` would find an empty `_dispose` first."""
    try:
        passes.run(code, builder)
    finally:
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


class _Compiler:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple = llvm.get_process_triple()
        target = {
            "cpu": llvm.get_host_cpu_name(),
            "features": _host_features().flatten(),
            "reloc": "pic",
            "codemodel": "small",
        }
        create_machine = llvm.Target.from_triple(triple).create_target_machine
        self._machine, self._hasty_machine = (create_machine(**target, opt=n) for n in (2, 0))
        versions = llvmlite.__version__, llvm.llvm_version_info, np.__version__, sys.hexversion
        self.identity = _PASSES_VERSION, triple, target, versions

    def emit(self, text: str, optimize: bool, output: str = "object") -> Any:
        """The bytes of an `object` file, or the text of its `assembly`."""
        hasty = text.count("\n") > MAX_OPTIMISED_LINES
        machine = self._hasty_machine if hasty else self._machine
        # A context of its own, because a context never frees its types and constants.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple = machine.triple
            module.data_layout = str(machine.target_data)
            module.verify()  # LLVM aborts the process on invalid IR
            for function in module.functions if optimize else ():
                if not function.is_declaration:
                    self._simplify(function, hasty)
            return getattr(machine, f"emit_{output}")(module)

    def _simplify(self, function: Any, hasty: bool) -> None:
        # llvmlite offers loop-invariant code motion only inside LLVM's stock pipelines. This is
        # the shortest of them, and it has no vectoriser.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = False
        with llvm.create_pass_builder(self._machine, options) as builder:
            passes = _linear_passes() if hasty else builder.getFunctionPassManager()
            run_once(passes, function, builder)


_compiler, _loader = functools.cache(_Compiler), Loader()
# Held for all compiling, from translation on. A second lock could be taken in the other order by a
# finaliser that calls a compiled function.
lock = threading.RLock()
# A child forked in the middle of another thread's compilation could never compile.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _runtime_symbols(text: str) -> dict[str, int]:
    """The addresses of the native modules' functions that `text` names."""
    wanted = set(re.findall(r"@(sot_\w+)", text))
    found: dict[str, int] = {}
    for part in ("_machine", "_frames"):
        if wanted - found.keys():
            symbols = importlib.import_module(f"sot_runtime._native.{part}").SYMBOLS
            found.update((name, symbols[name]) for name in wanted & symbols.keys())
    return found


def _without_addresses(text: str) -> tuple[str, dict[str, int]]:
    """`text` with each `pointer_to` named by its order, and the address behind each name."""
    names: dict[str, str] = {}
    text = re.sub(
        r"@address\.(\d+)", lambda use: names.setdefault(use[1], f"@bound.{len(names)}"), text
    )
    declarations = "".join(f"\n{name} = external global [0 x i8]" for name in names.values())
    return text + declarations, {name[1:]: int(address) for address, name in names.items()}


def compile_module(text: str, names: Sequence[str], *, optimize: bool) -> Module:
    """Compile and load `text`. It may call `sot_*` functions, CPython's and the C library's."""
    text, imports = _without_addresses(text)
    imports |= _runtime_symbols(text)
    with lock:
        compiler = _compiler()
        entry = disk_cache.entry_name(compiler.identity, optimize, text)
        stored = disk_cache.load(entry)
        code = stored or compiler.emit(text, optimize)
        loaded = _loader.load(code, imports, names)
    if not stored:
        disk_cache.store(entry, code)
    return Module(loaded, text, optimize, cached=bool(stored))
