"""A program's steps as an SVG picture: in order downwards, with loops as frames around them."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from html import escape

from sot_runtime._execute.findings import printable

from .steps import Step, flatten

_MAX_STEPS, _MAX_ARCS = 80, 120
_WIDTH, _ARC_ROOM, _INSET, _HEIGHT, _GAP = 640, 110, 14, 26, 12  # pixels
_CHARACTER = 7.3  # the width of one, in the page's monospaced font


def _caption(step: Step) -> str:
    numbers = sorted({number for _, number in step.lines})
    caption = step.label
    if numbers:
        span = f"line {numbers[0]}" if len(numbers) == 1 else f"lines {numbers[0]}-{numbers[-1]}"
        caption += f", {span}"
    counted = [f"{n} {name}" if n > 1 else name for name, n in Counter(step.operations).items()]
    return printable(f"{caption}: {', '.join(counted)}" if counted else caption)


class _Canvas:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.ends: dict[Step, tuple[int, int]] = {}  # the middle of each box's right side
        self.y = 2

    def draw(self, steps: Sequence[Step], depth: int) -> None:
        x, width = 2 + depth * _INSET, max(_WIDTH - 2 * depth * _INSET, 200)
        for index, step in enumerate(steps):
            if len(self.ends) >= _MAX_STEPS:
                return
            if index and steps[index - 1].kind != "break":  # what follows one is another path
                self.shapes.append(f'<path class="order" d="M{_WIDTH // 2} {self.y}v{_GAP}"/>')
            self.y += _GAP * bool(index)
            top, caption, at = self.y, _caption(step), len(self.shapes)
            self.y += _HEIGHT
            if step.kind == "loop":
                self.draw(step.body, depth + 1)
                self.y += _GAP
            else:
                self.ends[step] = x + width, top + _HEIGHT // 2
            shown = textwrap.shorten(caption, int((width - 16) / _CHARACTER), placeholder=" ...")
            self.shapes.insert(
                at,
                f'<g class="{step.kind}"><title>{escape(caption)}</title>'
                f'<rect x="{x}" y="{top}" width="{width}" height="{self.y - top}" rx="5"/>'
                f'<text x="{x + 8}" y="{top + 17}">{escape(shown)}</text></g>',
            )

    def connect(self) -> None:
        pairs = [(each, step) for step in self.ends for each in step.sources if each in self.ends]
        for (x, y), (to_x, to_y) in sorted((self.ends[a], self.ends[b]) for a, b in pairs)[
            :_MAX_ARCS
        ]:
            bend = _WIDTH + min(30 + abs(to_y - y) // 4, _ARC_ROOM + 20)
            curve = f"M{x} {y + 4}C{bend} {y + 4} {bend} {to_y - 4} {to_x + 7} {to_y - 4}"
            self.shapes.append(f'<path class="flow" d="{curve}"/>')
            self.shapes.append(f'<path class="head" d="M{to_x} {to_y - 4}l8 -4v8z"/>')


def picture(steps: Sequence[Step]) -> str:
    canvas = _Canvas()
    canvas.draw(steps, 0)
    canvas.connect()
    left_out = sum(step.kind != "loop" for step in flatten(steps)) - len(canvas.ends)
    width, height = _WIDTH + _ARC_ROOM, canvas.y + 2
    return (
        f'<svg width="{width}" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="The steps of the compiled code">{"".join(canvas.shapes)}</svg>'
        + f"<p>{left_out:,} more steps are not drawn.</p>"
        * bool(left_out)
    )
