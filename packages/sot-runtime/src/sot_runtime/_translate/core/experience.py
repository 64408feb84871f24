"""What earlier runs of one function have shown, which makes its next translation more general."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType

from .kinds import Kind, either, kind_of


@dataclass(slots=True)
class Experience:
    """Holds no user's data: only sizes, hashes, kinds and code objects."""

    on_gpu: bool = False  # whether the function is compiled for a GPU
    translations: int = 0
    # For each place that was read, its size (or a string's hash) in each translation.
    _history: dict[Hashable, dict[int, int]] = field(default_factory=dict)
    results: dict[Hashable, Kind] = field(default_factory=dict)
    revisions: int = 0  # of `results`, by what the program was seen to store
    # A list was edited after it was found in a run-time container, so it may be any real list.
    edits_found_lists: bool = False
    edits_found_dicts: bool = False  # likewise, but never under a string
    tells_tuples_apart: bool = False  # the program compares tuples by identity
    bad_initialisers: set[CodeType] = field(default_factory=set)  # they return something
    inlines_libraries: bool = True
    inlines_gradients: bool = True
    is_fullgraph: bool = False
    # How often a gradient's code met a type that it did not expect. Such code is guarded on this.
    surprises: list[int] = field(default_factory=lambda: [0])
    recursive: set[CodeType] = field(default_factory=set)
    is_sharded: bool = False  # whether this is only of calls that all the ranks of a job make
    _of_shards: "Experience | None" = None

    @property
    def of_shards(self) -> "Experience":
        if self._of_shards is None:
            self._of_shards = Experience(recursive=self.recursive, is_sharded=True)
            self._of_shards.inlines_libraries = self.inlines_libraries
        return self._of_shards

    def note(self, place: Hashable, size: int) -> dict[int, int]:
        """Record `size` for the current translation, and return all that `place` has had."""
        history = self._history.setdefault(place, {})
        history[self.translations] = size
        return history

    def varies(self, place: Hashable, size: int) -> bool:
        """Record `size`, and tell whether `place` has ever had another."""
        return len(set(self.note(place, size).values())) > 1

    def count_values(self, place: Hashable) -> int:
        """How many that earlier translations noted are distinct."""
        history = self._history.get(place, {})
        return len({size for number, size in history.items() if number != self.translations})

    def learn(self, call: Hashable, result: object) -> None:
        self.results[call] = either(self.results.get(call), kind_of(result))
        if self._of_shards is not None:
            self._of_shards.learn(call, result)
