"""A Hypothesis strategy for whole programs.

A program is source text, to follow `program_prelude`. It defines `f`, and a `call_N` for each call
that sets the globals and returns the arguments. Every call has fresh data, and some change the
type, the size or the aliasing of one input, which is what a missing guard would miss.
"""

import re
import textwrap

from function_generator import FUNCTIONS
from grammar import chance
from grid_generator import GRIDS
from hypothesis import strategies as st
from input_generator import INPUTS, SETTINGS
from loop_generator import LOOPS
from mixed_generator import MIXED
from object_generator import OBJECTS
from row_generator import ROWS

FAMILIES = {
    "functions": FUNCTIONS,
    "mixed": MIXED,
    "objects": OBJECTS,
    "loops": LOOPS,
    "grids": GRIDS,
    "rows": ROWS,
}
_SHARES = {"functions": 8, "mixed": 5, "objects": 4, "loops": 2, "grids": 1, "rows": 1}
_CALLS = 4


def has_planted_break(source):
    return bool(re.search(r"\b(print|shout)\b", source))


def _words(text):
    return set(re.findall(r"(?<![\w.'])\w+", text))


def _needed(definitions, words):
    """Those of `definitions` that `words` lead to. Each uses only earlier ones."""
    needed, words = {}, set(words)
    for name in reversed(definitions):
        if name in words:
            needed[name] = definitions[name]
            words |= _words(definitions[name])
    return dict(reversed(needed.items()))


def _function(header, lines):
    return f"def {header}:\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def _assignments(definitions):
    return [f"{name} = {value}" for name, value in definitions.items()]


def _call(number, inputs, parameters):
    lines = [f"global {', '.join(filter(str.isupper, inputs))}", *_assignments(inputs)]
    return _function(f"call_{number}()", [*lines, f"return [{', '.join(parameters)}]"])


@st.composite
def _program(draw, family):
    forms = family.inputs | SETTINGS
    # All are drawn first, so that shrinking the body does not disturb them.
    inputs = {name: draw(INPUTS.text(form, 4)) for name, form in forms.items()}
    changes = draw(st.tuples(*[st.tuples(chance(40), st.integers(0, 59))] * (_CALLS - 1)))
    dropped = draw(st.sets(st.sampled_from(family.results), max_size=2))

    body = draw(family.body)
    named = _words("\n".join(body))
    results = [name for name in family.results if name in named]
    body.append(f"return [{', '.join([n for n in results if n not in dropped] or results)}]")
    lines = [*_assignments(_needed(family.opening | {"fuel": "9"}, named)), *body]
    named = _words("\n".join(lines)) | set(SETTINGS)
    parameters = [name for name in family.inputs if name in named and name.islower()]

    parts = [_function(f"f({', '.join(parameters)})", lines)]
    for number, (changing, which) in enumerate([(False, 0), *changes]):
        if changing:
            names = [name for name in _needed(inputs, named) if name != "EXITS"]
            name = names[which % len(names)]
            inputs[name] = draw(INPUTS.text(forms[name], 4))
        parts.append(_call(number, _needed(inputs, named), parameters))
    return "\n\n".join(parts)


def programs(family=None):
    """Programs of one of `FAMILIES`, or of all."""
    names = [name for name, share in _SHARES.items() for _ in range(share)]
    by_name = {name: _program(each) for name, each in FAMILIES.items()}
    return by_name[family] if family else st.sampled_from(names).flatmap(by_name.get)
