"""The options of `jit`, which every stage may read."""

from dataclasses import dataclass

DEVICES = ("cpu",)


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
        if not isinstance(self.device, str) or self.device not in DEVICES:
            choices = " or ".join(map(repr, DEVICES))
            raise ValueError(f"device must be {choices}, not {self.device!r}")
