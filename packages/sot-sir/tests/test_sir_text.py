"""The text form, and the checker and the interpreter on programs written in it."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from sir_writer import FLOAT, INT, OBJECT, N, Writer, array

from sot_infermeta import Backend, DataLayout, MetaTensor, Op, Out, Place, ValueKind, get_op
from sot_sir import (
    ApiStatement,
    CallStatement,
    IRError,
    LayerStatement,
    Left,
    MethodStatement,
    ParseError,
    Reference,
    Snapshot,
    SourceFrame,
    StatementIRBuilder,
    StatementIRFactory,
    Symbol,
    check,
    interpret,
    optimize,
    parse,
    to_dot,
    to_text,
)
from sot_symbolic import Max

AWKWARD = 'a "b" \\N <c> &amp; {d|e}\n\u00e9\\'
TYPES = [
    None,
    OBJECT,
    FLOAT,
    INT.replace(value=Max(N - 2, 0) // 3),
    array(),
    array(Max(N, 2), 3 * N, dtype="q", layout=DataLayout.F),
    array(2, dtype=">f4", layout=DataLayout.ORDERED),
    array(2, dtype=object),
    array(2, dtype=[("x", "f4")]),
    MetaTensor(np.bool_, kind=ValueKind.NUMPY_SCALAR),
    MetaTensor("f4", (9, 2), place=Place(Backend.GPU, 1), kind=ValueKind.SELECTED_ROWS),
]
LITERALS = [
    *(None, True, -7, 2**100, 2**20000, -0.0, 1e-300, 1e22, float("-inf"), -float("nan"), AWKWARD),
    *(np.float32(0.1), np.float64("nan"), np.True_, np.uint64(2**64 - 1), np.longlong(1)),
    *(np.dtype("q"), np.dtype("U3"), (), (1,), ((1.0, "x"), ()), [1, 2], 1j, *TYPES),
]


def identity_rule(x: MetaTensor, out: Out[MetaTensor]) -> None:
    out.set(x)


def awkward_program():
    builder = StatementIRBuilder(AWKWARD)
    inputs = [builder.add_input(Symbol(f"{AWKWARD}{i}", meta)) for i, meta in enumerate(TYPES)]
    stack = (SourceFrame(AWKWARD, 3, "<lambda>", site=object()), SourceFrame("f.py", 9, "f"))
    snapshot = Snapshot(inputs[:2], ["unhashable"])
    attrs = [(f"key {i}", value) for i, value in enumerate(LITERALS)]
    for statement in [
        ApiStatement(get_op("add"), [Symbol("free", INT)], [], attrs, stack, snapshot),
        ApiStatement(Op("identity", identity_rule), inputs[:1], [Symbol("0")]),
        MethodStatement(AWKWARD, inputs[:2], [Symbol("a"), Symbol("b")], ("axis",), stack),
        LayerStatement(Reference(abs), [], [], snapshot=snapshot),
        CallStatement(AWKWARD, inputs, []),
    ]:
        builder.add_statement(statement)
    return builder.build()


def test_every_kind_of_type_literal_and_statement_parses_back():
    ir, objects = awkward_program(), []
    parsed = parse(to_text(ir, objects), objects)
    assert parsed == ir
    assert [each.stack for each in parsed.statements] == [each.stack for each in ir.statements]
    assert parsed.statements[0].inputs[0].type == INT


def program(*lines):
    header = 'ir "f"(%x: float64[n], %k: py.int, %c: py.bool, %o: py.object)'
    return "\n".join(["sir 1", header, "block 0:", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("sir 2", "line 1: this is version 2"),
        (program(), "block 0 has no terminator"),
        (program("block 1:"), "line 4: block 0 has no terminator"),
        (program("jump 3"), "block 3, which does not exist"),
        (program("frobnicate()"), "no op named 'frobnicate'"),
        (program("return %x %x"), "expected the end of the line"),
        (program("return ?"), r"cannot read '\?'"),
        (program("leave #0"), "#0 is not defined"),
        (program("#0 = snapshot(; $5)"), "past the side table"),
        (program("@layer $0()"), "must be a Reference"),
        (program("%y: float65 = exp(%x)"), "expected a dtype"),
        (program("%y: float64[n +] = exp(%x)"), "line 4"),
        (program("constant(; value=int8(300))"), "out of bounds"),
        (program("constant(; value=__import__)"), "expected a literal"),
        (program("constant(; value=" + "(" * 100_000), "more than 32 deep"),
        (program("%y: float64[" + "(" * 100_000 + "] = exp(%x)"), "line 4"),
        (program('@call "' + "x" * 100_000), "cannot read"),
    ],
    ids=lambda value: value[-30:],
)
def test_malformed_text_names_its_fault(text, cause):
    with pytest.raises(ParseError, match=cause) as caught:
        parse(text, ["token"])
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("return %y", "%y is used before it is defined"),
        ("%x: float64[n] = exp(%x) | return", "statement 0: %x is defined twice"),
        ("#0 = snapshot(%y; $0) | %y = exp(%x) else #0 | return", "%y is used before"),
        ("return %x: float32[n]", "is used as"),
        ("%y: float32[n] = exp(%x) | return", "but exp gives"),
        ("%y: float64[n + 1] = exp(%x) | return", "but exp gives"),
        ("exp(%x) | return", "has 1 outputs, not 0"),
        ("%y = py_add(%x, %k) | return", "py_add rejects its operands"),
        ("%y = dim(%x) | return", "dim rejects its operands"),
        ("%y: float64[n] = slice(%x, %k, %k, %k; axis=0) | return", "but slice gives"),
        (
            "%y: float64[n + 1] = zeros(%k; dtype=dtype(float64)) | %z = add(%x, %y) | return",
            "mixes the sizes",
        ),
        ('@method "sum"(%x) | return', "works on objects"),
        ('@method "sum"(%o; keywords=("axis")) | return', "name the last arguments"),
        ('@call "g"() | return', "no IR named 'g'"),
        ('@call "f"(%x) | return', "1 values are passed to 'f', which takes 4"),
        ("jump 1(%k) | block 1(%p: py.float): | return", "but block 1 takes %p"),
        ("branch %k, 1, 1 | block 1: | return", "not a bool scalar"),
        ("branch %c, 1, 1 | block 1(%p): | return", "which has parameters"),
        ("branch %c, 1, 2 | block 1: | return | block 2: | return %k", "returns 0 values"),
        ("branch %c, 1, 2 | block 1: | jump 2 | block 2: | jump 1", "irreducible"),
        (
            "branch %c, 1, 2 | block 1: | %y = exp(%x) | jump 2 | block 2: | return %y",
            "some paths here miss",
        ),
    ],
)
def test_the_checker_names_the_broken_rule(lines, cause):
    ir, factory = parse(program(*lines.split(" | ")), ["token"]), StatementIRFactory()
    factory.update(ir)
    with pytest.raises(IRError, match=re.escape(cause)):
        check(ir, factory)


def run(lines, *objects, factory=None, k=2):
    ir = parse(program(*lines.split(" | ")), objects)
    check(ir, factory)
    return interpret(ir, [np.arange(3.0), k, False, "a,b,c"], factory)


def test_methods_and_layers_take_keywords_and_unpack():
    lines = (
        "%comma = object(; value=$0) | %two = box(%k) | %one = constant(; value=1) | "
        '%a, %b = @method "split"(%o, %comma, %one; keywords=("maxsplit")) | '
        '%s = @layer $1(%x, %two; keywords=("initial")) | return %a, %b, %s'
    )
    assert run(lines, ",", Reference(np.sum)) == ("a", "b,c", 5.0)


def test_block_parameters_are_assigned_all_at_once():
    lines = (
        "jump 1(%k, %o, %c) | block 1(%a, %b, %done): | branch %done, 3, 2 | "
        "block 2: | %yes = py_not(%done) | jump 1(%b, %a, %yes) | block 3: | return %a, %b"
    )
    assert run(lines) == ("a,b,c", 2)


@pytest.mark.parametrize(
    ("statement", "error"),
    [("check(%c)", type(None)), ("%y = call(%o)", TypeError), ('@method "no"(%o)', AttributeError)],
)
@pytest.mark.parametrize("in_a_callee", [False, True])
def test_only_an_opaque_statement_leaves_with_its_error(statement, error, in_a_callee):
    factory = StatementIRFactory()
    if in_a_callee:
        factory.update(parse(program(statement, "return").replace('"f"', '"g"')))
        statement = '@call "g"(%x, %k, %c, %o)'
    with pytest.raises(Left) as caught:
        run(f"#0 = snapshot(%k; $0) | {statement} else #0 | return", "token", factory=factory)
    left = caught.value
    assert (left.snapshot.token, left.values, type(left.error)) == ("token", (2,), error)


def test_misuse_of_the_interpreter_names_its_cause():
    with pytest.raises(AttributeError, match="no attribute 'no'"):
        run('@method "no"(%o) | return')
    with pytest.raises(TypeError, match="%k must be"):
        run("return", k=2.5)
    with pytest.raises(TypeError, match="takes 4 arguments, got 0"):
        interpret(parse(program("return")), [])
    with pytest.raises(IRError, match="pass the factory"):
        run('@call "g"() | return')
    factory, recursive = StatementIRFactory(), '@call "f"(%x, %k, %c, %o) | return'
    factory.update(parse(program(*recursive.split(" | "))))
    with pytest.raises(IRError, match="more than 100 deep"):
        run(recursive, factory=factory)


def test_graphviz_shows_edges_and_groups():
    w, factory = Writer(), StatementIRFactory()
    (y,) = w.loop(3, [w.input("x", array(N))], lambda i, x: [w("exp", x)])
    dot = to_dot(optimize(w.finish(y), factory), factory)
    assert re.findall(r'"(\d\.\d)" -> "(\d\.\d)"(.*);', dot) == [
        ("0.0", "0.1", ""),
        ("0.1", "0.2", ' [label="true"]'),
        ("0.1", "0.3", ' [label="false"]'),
        ("0.2", "0.1", ""),
        ("0.2", "1.0", " [style=dashed]"),
    ]


def test_names_stay_inside_graphviz_strings():
    outside_strings = re.sub(r'"(?:[^"\\]|\\.)*"', "", to_dot(awkward_program()))
    assert set(re.findall(r"\w+", outside_strings)) == {
        *("digraph", "sir", "node", "shape", "box", "fontname", "subgraph", "cluster_0", "label")
    }


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_graphviz_draws_names_as_they_print():
    ir = awkward_program()
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=to_dot(ir).encode(), capture_output=True, check=True
    )
    drawn = [node.text for node in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]
    assert to_text(ir).splitlines()[1] in drawn
