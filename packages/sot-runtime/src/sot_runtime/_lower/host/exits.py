"""The blocks by which the host function leaves, and where each leaves its snapshot's values."""

from __future__ import annotations

from sot_infermeta import ValueKind
from sot_runtime._queries import is_array, type_of
from sot_sir import Snapshot, Symbol

from .function import PYTHON_KINDS, RAISE, HostFunction, Leaf

_RAISED = -2  # any status from 0 is the index of an exit


class Exits:
    """Writes every exit that `h` has a label for."""

    def __init__(self, h: HostFunction) -> None:
        self._h = h
        self.leaves: list[list[Leaf]] = []
        self.word_count = 1
        sizes = [sum(map(h.on_stack.__getitem__, self._on_stack(s))) for s in h.exit_labels]
        self._contents = h.reserve(max(sizes, default=0))
        for index, (snapshot, label) in enumerate(h.exit_labels.items()):
            h.out.start_block(label)
            h.out.line(f"ret i64 {self._moved_to_heap(self._describe(snapshot), index)}")
        h.out.start_block(RAISE)
        h.out.line(f"ret i64 {_RAISED}")

    def _on_stack(self, snapshot: Snapshot) -> dict[Symbol, list[int]]:
        """The owners that have no handle, each with an empty list for the words of its views."""
        owners = map(self._h.ownership.owner.get, snapshot.values)
        return {owner: [] for owner in owners if owner is not None and owner in self._h.on_stack}

    def _describe(self, snapshot: Snapshot) -> dict[Symbol, list[int]]:
        h, slots, on_stack = self._h, self._h.ownership.slots, self._on_stack(snapshot)
        words: list[str] = []
        leaves: list[Leaf] = []
        for symbol in snapshot.values:
            type_, at = type_of(symbol), len(words)
            if symbol in h.given:
                leaves.append(h.given[symbol])
            elif symbol in slots:
                leaves.append(("array" if is_array(symbol) else "object", slots[symbol]))
            elif is_array(symbol):
                owner = h.ownership.owner[symbol]
                leaves.append(("view", slots[owner], at, type_.ndim))
                words += h.describe(symbol)
                if owner in on_stack:
                    words[at] = f"i64 {h.arrays[symbol].offset}"
                    on_stack[owner].append(at)
            else:
                is_python = type_.kind is ValueKind.PYTHON_SCALAR
                leaves.append(
                    (PYTHON_KINDS[type_.dtype.kind], at)
                    if is_python
                    else ("scalar", at, type_.dtype.num)
                )
                words.append(h.stored(symbol))
        h.store_words("%words", words)
        self.leaves.append(leaves)
        self.word_count = max(self.word_count, len(words))
        return on_stack

    def _moved_to_heap(self, on_stack: dict[Symbol, list[int]], index: int) -> str:
        """The status to return. The arrays are handed over as copies, since LLVM keeps one in
        registers only while its own address goes nowhere."""
        if not on_stack:
            return str(index)
        h, table, offset = self._h, [len(on_stack)], 0
        for owner, views in on_stack.items():
            array, size = h.arrays[owner], h.on_stack[owner]
            h.copy_bytes(h.offset(self._contents, offset), array.data, size)
            table += [h.ownership.slots[owner], type_of(owner).dtype.num, offset, size]
            table += [len(array.shape), *map(int, array.shape), len(views), *views]
            offset += size
        pointers = h.table([f"i64 {n}" for n in table]), self._contents, "%slots", "%words"
        arguments = *(f"ptr {pointer}" for pointer in pointers), f"i64 {index}", f"i64 {_RAISED}"
        return h.call("i64", "sot_move_to_heap", *arguments)
