"""Where a value lives."""

import enum
from dataclasses import dataclass


class Backend(enum.Enum):
    CPU = "cpu"
    GPU = "gpu"


@dataclass(frozen=True, slots=True)
class Place:
    """One device of a back end."""

    backend: Backend = Backend.CPU
    device_id: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend):
            raise TypeError(f"backend must be a Backend, not {type(self.backend).__name__}")
        if type(self.device_id) is not int or self.device_id < 0:
            raise ValueError(f"device_id must be a non-negative int, not {self.device_id!r}")

    def __str__(self) -> str:
        return f"{self.backend.value}:{self.device_id}"


CPU = Place()
