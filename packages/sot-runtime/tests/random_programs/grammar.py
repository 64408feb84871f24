"""Tables of forms as Hypothesis strategies for source text."""

import functools
import re
from dataclasses import dataclass, field

from hypothesis import strategies as st

_HOLE = re.compile(r"<(\w+)>")
_PERCENT = st.integers(0, 99)


def chance(percent):
    """True so many times in a hundred. It shrinks to False."""
    return _PERCENT.map(lambda drawn: drawn >= 100 - percent)


class Grammar:
    """`<sort>` in a form stands for one of that sort's forms.

    A sort has two lists. The first holds the forms that end quickly, simplest first, since a
    failure shrinks towards them. The second is used `odds` times in a hundred, while depth is left.
    """

    def __init__(self, forms, odds=60, depths=None):
        """Each sort in `depths` starts afresh at that depth, however deep it is found."""
        self._forms, self._depths, self._goes_deeper = forms, depths or {}, chance(odds)
        self.text, self._sort = functools.cache(self._text), functools.cache(self._sort_at)

    def _text(self, form, depth):
        """A strategy for `form` with its holes filled."""

        def fill(draw, hole):
            line = form[form.rfind("\n", 0, hole.start()) + 1 :]
            indent = line[: len(line) - len(line.lstrip())]
            filling = draw(self._sort(hole[1], self._depths.get(hole[1], depth)))
            return filling.replace("\n", "\n" + indent)

        return st.composite(lambda draw: _HOLE.sub(functools.partial(fill, draw), form))()

    def _sort_at(self, sort, depth):
        short, long = (st.sampled_from(forms) if forms else None for forms in self._forms[sort])

        @st.composite
        def filling(draw):
            goes_deeper = long is not None and draw(self._goes_deeper) and depth > 0
            form = draw(long if goes_deeper else short)
            return draw(self.text(form, max(depth - 1, 0))) if _HOLE.search(form) else form

        return filling()


@dataclass(frozen=True)
class Family:
    """One kind of program. Only the inputs and the opening lines that a body needs are written."""

    body: st.SearchStrategy  # of lists of statements
    inputs: dict  # the forms for each name. Later ones may use earlier ones; capitals are globals
    opening: dict = field(default_factory=dict)  # the first value of each local
    results: tuple = ()  # the names that may be returned
