"""Branches, loops, handlers and context managers around a family's own statements."""

from grammar import Grammar
from hypothesis import strategies as st

# `fuel` is never refilled, so every `while` ends.
# fmt: off
_FORMS = {
    "block": (["<statement>", "<statement>", "<statement>\n<simple>"], []),
    "error": ([
        "Exception", "Exception", "ValueError", "(IndexError, KeyError)", "ArithmeticError",
    ], []),
    "manager": ([
        "np.errstate(all='ignore')", "np.errstate(all='raise')", "Scope('a')", "noted('b')",
        "Scope('c', Exception)",
    ], []),
    "raise": (["if <test>:\n    raise ValueError(2)"], []),
    "leave": (["break", "continue", "break", "continue", "return <returned>"], []),
    "trip": (["<block>"], [
        "<block>", "<simple>\nif <test>:\n    <leave>", "if <test>:\n    <leave>\n<simple>",
        "try:\n    <trip>\nfinally:\n    <simple>",
        "try:\n    <simple>\nexcept <error>:\n    <leave>", "with <manager>:\n    <trip>",
    ]),
    "statement": (["<simple>"], [
        *["<loop>\n    <trip>"] * 5, *["if <test>:\n    <block>"] * 2,
        *["if <test>:\n    <block>\nelse:\n    <block>"] * 2,
        "<loop>\n    <trip>\nelse:\n    <simple>",
        "while fuel and <test>:\n    fuel -= 1\n    <trip>", "if <test>:\n    return <returned>",
        "try:\n    <block>\nexcept <error>:\n    <simple>", "with <manager>:\n    <block>",
        "try:\n    <block>\nfinally:\n    <simple>",
        "try:\n    <block>\nexcept <error> as error:\n    note(error.args)\nelse:\n    <simple>",
        "try:\n    <block>\nexcept <error> as error:\n    raise KeyError(1) from error",
        "try:\n    <block>\n    <raise>\nexcept <error>:\n    <simple>",
    ]),
}
# fmt: on


def statements(forms, simple, loops, returned):
    """A strategy for a function's body. `forms` must have the sort `test`."""
    own = {"simple": (simple, []), "loop": (loops, []), "returned": ([returned], [])}
    grammar = Grammar(forms | _FORMS | own, odds=45, depths={"simple": 3, "loop": 2})
    return st.lists(grammar.text("<statement>", 3), min_size=1, max_size=3)
