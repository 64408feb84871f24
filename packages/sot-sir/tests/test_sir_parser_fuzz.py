"""Damaged text for `parse` and `check`. To search for longer, raise `max_examples`."""

import functools
import re
import warnings

from hypothesis import given, settings
from hypothesis import strategies as st
from sir_programs import RandomProgram
from test_sir_text import awkward_program

from sot_infermeta import all_ops
from sot_sir import IRError, ParseError, check, parse, to_text

_PIECE = re.compile(r'[%$#@]?[\w.]+|"(?:[^"\\]|\\.)*"|.', re.DOTALL)
_ODD_PIECES = """-1 0 1 99 -0 1e999 -inf 1.5 None True () (0,0) "" "\\ud800" $0 $99 #0 %x %"" @gpu:0
    @cpu:-1 /F /any [] [0] [-1] [1//0] [n,n] [_size0] py.int py.object rows bool float16 object
    uint8(-1) float32(1e99) int64(inf) int8(None) complex64(1) object(1) bits(0x) dtype(bool)
    type(py.int[n]) 9223372036854775808 jump branch return leave block else at"""
_STRANGERS = st.one_of(
    st.sampled_from([op.name for op in all_ops()]),
    st.sampled_from(_ODD_PIECES.split()),
    st.characters(),
)


@functools.cache
def printed(seed):
    objects = []
    text = to_text(RandomProgram(seed).ir if seed else awkward_program(), objects)
    return _PIECE.findall(text), objects


def _sort(piece):
    return "0" if piece[0].isdigit() else "a" if piece[0].isalpha() else piece[0]


@st.composite
def damaged(draw):
    """Most changes put a piece in the place of a like one, so that the text may still parse."""
    pieces, objects = printed(draw(st.integers(0, 12)))
    pieces, random = list(pieces), draw(st.randoms(use_true_random=True))
    for how in draw(
        st.lists(st.sampled_from(["like", "like", "strange", "cut", "move"]), min_size=1)
    ):
        at = random.choice([at for at, piece in enumerate(pieces) if piece[0] not in " ,()"])
        if how == "like":
            pieces[at] = random.choice([p for p in pieces if _sort(p) == _sort(pieces[at])])
        elif how == "strange":
            pieces[at] = draw(_STRANGERS)
        elif how == "cut":
            del pieces[at : at + random.randint(1, 6)]
        else:
            lines = "".join(pieces).splitlines(keepends=True)
            lines.insert(random.randrange(len(lines)), lines.pop(random.randrange(len(lines))))
            pieces = _PIECE.findall("".join(lines))
        if random.random() < 0.7:
            break
    return "".join(pieces), objects


def test_damaged_text_is_refused_briefly_or_prints_as_it_parses():
    outcomes = set()

    @settings(max_examples=300, derandomize=True, database=None, deadline=None)
    @given(damaged())
    def holds(case):
        text, objects = case
        try:
            ir = parse(text, objects)
        except ParseError as error:
            assert len(str(error)) < 300
            outcomes.add("refused")
            return
        again = to_text(ir, objects := list(objects))
        assert to_text(parse(again, objects), objects) == again
        try:
            check(ir)
        except IRError:
            outcomes.add("invalid")
        else:
            assert parse(again, objects) == ir
            outcomes.add("valid")

    with warnings.catch_warnings(action="error"):
        holds()
    assert outcomes == {"refused", "invalid", "valid"}
