"""The float policy in force at each point of the host function."""

from __future__ import annotations

from sot_runtime._lower.kernels import FloatPolicy
from sot_sir import ApiStatement

from .function import HostFunction, lowers


@lowers("enter_error_state")
def _enter(h: HostFunction, stmt: ApiStatement) -> None:
    watched = h.policy.watched & ~stmt.attr("ignored") | stmt.attr("watched")
    interrupts = bool(watched) and (h.policy.interrupts or stmt.attr("interrupts"))
    h.use_policies((*h.policies, FloatPolicy(watched, interrupts)))


@lowers("exit_error_state")
def _exit(h: HostFunction, stmt: ApiStatement) -> None:
    h.use_policies(h.policies[:-1])
