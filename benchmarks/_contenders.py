"""The ways to run a program. Each imports its library itself, in a process of its own."""

import copy
import dataclasses
import inspect
from collections.abc import Callable

import numpy as np
from _harness import ROOT, load


@dataclasses.dataclass
class Runner:
    """Only `function` is timed."""

    function: Callable
    fresh_arguments: Callable = copy.deepcopy
    outcome: Callable = lambda result, args: (result, args)
    counters: Callable = dict


def port_of(path, library):
    return ROOT / "ports" / library / path.name


def plain(path, fullgraph):
    return Runner(load(path).run)


def sot(path, fullgraph, **options):
    import sot_runtime

    compiled = sot_runtime.jit(load(path).run, fullgraph=fullgraph, **options)

    def counters():
        stats = sot_runtime.stats(compiled)
        return {"breaks": stats.breaks, "fallbacks": stats.fallbacks}

    return Runner(compiled, counters=counters)


def sot_fastmath(path, fullgraph):
    return sot(path, fullgraph, fastmath=True)


def numba(path, fullgraph):
    from numba import njit

    module = load(path)
    # Numba cannot call an undecorated helper.
    for name, helper in inspect.getmembers(module, inspect.isfunction):
        if helper.__module__ == module.__name__:
            setattr(module, name, njit(helper, cache=True))
    return Runner(module.run)


def torch(path, fullgraph):
    import torch

    return Runner(torch.compile(load(path).run))


def numba_port(path, fullgraph):
    return Runner(load(port_of(path, "numba")).run)


def numexpr_port(path, fullgraph):
    return Runner(load(port_of(path, "numexpr")).run)


def jax_port(path, fullgraph):
    """JAX cannot write to an argument, so a port lists in `UPDATES` the positions of those that
    the program writes, and returns their new values after its result."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    port = load(port_of(path, "jax"))

    def to_device(args):
        moved = (jax.numpy.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args)
        return jax.block_until_ready(tuple(moved))

    def outcome(result, args):
        if hasattr(port, "UPDATES"):
            result, *values = result
            updated = dict(zip(port.UPDATES, values, strict=True))
            args = tuple(updated.get(position, arg) for position, arg in enumerate(args))
        return result, args

    return Runner(lambda *args: jax.block_until_ready(port.run(*args)), to_device, outcome)


@dataclasses.dataclass(frozen=True)
class Contender:
    title: str
    library: str
    runner: Callable
    is_port: bool = False
    is_exact: bool = False
    has_disk_cache: bool = False

    def enters(self, path):
        return not self.is_port or port_of(path, self.library).exists()


NUMPY = Contender("NumPy", "numpy", plain, is_exact=True)
CONTENDERS = {
    "sot": Contender("SOT", "sot_runtime", sot, is_exact=True, has_disk_cache=True),
    "fastmath": Contender("SOT, fastmath", "sot_runtime", sot_fastmath),
    "numba": Contender("Numba", "numba", numba, has_disk_cache=True),
    "torch": Contender("torch.compile", "torch", torch),
    "numba-port": Contender("Numba port", "numba", numba_port, is_port=True),
    "jax-port": Contender("JAX port", "jax", jax_port, is_port=True),
    "numexpr-port": Contender("numexpr port", "numexpr", numexpr_port, is_port=True),
}
