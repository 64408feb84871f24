"""The options of `jit`, which every stage may read."""

import re
from dataclasses import dataclass

_DEVICE = re.compile(r"cpu|cuda(:[0-9]{1,4})?")


class UnknownDevice(ValueError, RuntimeError):
    """A bad value, and also one of the reasons for which CUDA cannot be used."""


@dataclass(frozen=True, slots=True)
class Options:
    fullgraph: bool = False
    device: str = "cpu"
    fastmath: bool = False
    verify: bool = False

    def __post_init__(self) -> None:
        for name in ("fullgraph", "fastmath", "verify"):
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        if not isinstance(self.device, str) or not _DEVICE.fullmatch(self.device):
            raise UnknownDevice(
                f"device must be 'cpu', or 'cuda' or 'cuda:N' for a CUDA GPU, not {self.device!r}"
            )

    @property
    def gpu(self) -> int | None:
        return None if self.device == "cpu" else int(self.device.partition(":")[2] or 0)
