"""Layers, their state, sparse gradients and the optimisers."""

import copy

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime import nn
from sot_runtime._translate.python import layer_rules
from sot_sir import LayerStatement

IDS = np.array([[3, 7, 3], [-1, 0, 7]] * 10)


class Model(sot.Layer):
    def __init__(self, sparse=False, seed=0):
        self.table = nn.Embedding(50, 4, sparse, rng=seed)
        self.body = [nn.Linear(4, 6, rng=seed), np.tanh, nn.LayerNorm(6), nn.Dropout(0.25, rng=1)]
        self.heads = {"main": nn.Linear(6, 1, bias=False, rng=seed)}
        self.name, self.calls, self._offset = "model", 0, np.ones(1)

    def forward(self, ids):
        self.calls += 1
        x = self.table(ids).sum(axis=1)
        for each in self.body:
            x = each(x)
        return self.heads["main"](x) + self._offset


def loss(model, ids):
    return (model(ids) ** 2).mean()


def structure(tree):
    if isinstance(tree, dict):
        return {key: structure(each) for key, each in tree.items()}
    return list(map(structure, tree)) if isinstance(tree, list) else getattr(tree, "shape", None)


def test_the_gradient_has_the_parameters_structure_and_the_right_values():
    model = Model().eval()
    gradient = sot.grad(loss)(model, IDS)
    assert model.calls == 1
    assert structure(gradient) == structure(model.parameters())
    assert structure(gradient["body"]) == [
        {"weight": (4, 6), "bias": (6,)},
        None,
        {"weight": (6,), "bias": (6,)},
        None,
    ]
    before = loss(model, IDS)
    nn.SGD(model, lr=1e-7).step(gradient)
    squared = sum((each**2).sum() for each in _arrays(gradient))
    assert (before - loss(model, IDS)) / 1e-7 == pytest.approx(squared, rel=1e-5)


def _arrays(tree):
    if isinstance(tree, np.ndarray):
        return [tree]
    return [
        x
        for each in (tree.values() if isinstance(tree, dict) else tree or ())
        for x in _arrays(each)
    ]


def test_dropout_draws_as_the_plain_function_does():
    model = Model()
    twin = copy.deepcopy(model)
    for _ in range(2):
        assert sot.value_and_grad(loss)(model, IDS)[0] == loss(twin, IDS)


def test_only_a_change_of_mode_recompiles():
    model, compiled = Model(), sot.jit(lambda model, ids: model(ids), fullgraph=True)
    compiled(model, IDS)
    model.heads["main"].weight = model.heads["main"].weight * 2
    model.load_state_dict(Model(seed=1).state_dict())
    compiled(model, IDS)
    assert sot.stats(compiled).compiles == 1
    assert not model.eval().body[3].training
    np.testing.assert_array_equal(compiled(model, IDS), model(IDS))
    compiled(model.train(), IDS)
    assert sot.stats(compiled).compiles == 2


def test_calls_are_layer_statements_until_they_are_fused(monkeypatch):
    model, inline, calls = Model().eval(), layer_rules.inline_layers, []
    monkeypatch.setattr(
        layer_rules,
        "inline_layers",
        lambda t, ir: (
            calls.extend(x for x in ir.statements if isinstance(x, LayerStatement)) or inline(t, ir)
        ),
    )
    x = np.ones((20, 6))
    compiled = sot.jit(lambda x: model.heads["main"](model.body[2](x)), fullgraph=True)
    np.testing.assert_array_equal(compiled(x), model.heads["main"](model.body[2](x)))
    assert [each.layer() for each in calls] == [model.body[2], model.heads["main"]]


def test_a_break_inside_a_layer(capsys):
    class Loud(sot.Layer):
        def forward(self, x):
            print(doubled := x * 2)
            return doubled + 1

    assert sot.jit(lambda layer, x: layer(x) * 3)(Loud(), 2.0) == 15
    assert capsys.readouterr().out == "4.0\n"


def test_other_layers_of_the_same_form_share_code():
    compiled = sot.jit(lambda model, ids: model(ids), fullgraph=True)
    for model in [Model(seed=seed).eval() for seed in range(5)]:
        np.testing.assert_array_equal(compiled(model, IDS), model(IDS))
    assert sot.stats(compiled).compiles == 2


def test_a_parameter_added_later_gets_a_gradient():
    class Stack(sot.Layer):
        def __init__(self):
            self.first, self.rest = nn.Linear(2, 2), []

        def forward(self, x):
            for each in (self.first, *self.rest):
                x = each(x)
            return x.sum()

    model, gradient = Stack(), sot.grad(lambda model: model(np.ones(2)))
    assert list(gradient(model)) == ["first"]
    model.rest.append(nn.Linear(2, 2))
    assert structure(gradient(model)) == structure(model.parameters())


def test_a_parameter_that_is_reached_another_way_is_an_error():
    class Aliased(sot.Layer):
        def __init__(self):
            self.inner = nn.Linear(2, 2)
            self._stack = [self.inner]

        def forward(self, x):
            return self._stack[0](x).sum()

    line = Aliased.forward.__code__.co_firstlineno + 1
    with pytest.raises(sot.GraphBreakError, match=f":{line} .*private attribute"):
        sot.grad(lambda model: model(np.ones(2)))(Aliased())


def test_state_goes_through_a_file(tmp_path):
    model, other = Model().eval(), Model(seed=1).eval()
    np.savez(tmp_path / "state.npz", **model.state_dict())
    with np.load(tmp_path / "state.npz") as state:
        assert "body.0.weight" in state
        other.load_state_dict(state)
    np.testing.assert_array_equal(other(IDS), model(IDS))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("heads.main.weight", None, KeyError),
        ("heads.main.weight", np.ones(6), ValueError),
        ("heads.main.weight", np.full((6, 1), "a"), TypeError),
        ("heads.other", np.ones(6), KeyError),
    ],
)
def test_a_bad_state_is_named_and_changes_nothing(name, value, error):
    model, state = Model(), Model(seed=1).state_dict() | {name: value}
    with pytest.raises(error, match=name):
        model.load_state_dict({key: each for key, each in state.items() if each is not None})
    np.testing.assert_equal(model.state_dict(), Model().state_dict())


def test_a_cycle_is_named():
    model = Model()
    model.table.owner = model
    with pytest.raises(ValueError, match=r"table\.owner"):
        model.parameters()


def penalised(model, ids):
    total = (model.table.weight**2).sum() + model.table.weight[4].sum()
    for row in ids:
        total += model.table(row).prod()
    return total


def one_by_one(model, ids):
    return sum(model.table(each).prod() for each in ids.ravel())


@pytest.mark.parametrize("function", [loss, penalised, one_by_one])
def test_a_sparse_gradient_equals_the_dense_one(function):
    dense, sparse = (
        sot.grad(function)(Model(each).eval(), IDS)["table"]["weight"] for each in (False, True)
    )
    assert isinstance(sparse, nn.SelectedRows)
    assert len(set(sparse.rows)) == (50 if function is penalised else 4)
    np.testing.assert_allclose(sparse.to_dense(), dense, atol=1e-14)


@pytest.mark.parametrize("make", [nn.SGD, lambda m: nn.SGD(m, momentum=0.9), nn.Adam])
def test_sparse_steps_match_dense_ones_and_compile_whole(make):
    states = []
    for sparse in (False, True):
        model = Model(sparse).eval()
        optimiser = make(model)
        step = sot.jit(lambda m, o: o.step(sot.grad(loss)(m, IDS)), fullgraph=True)
        for _ in range(3):
            step(model, optimiser)
            optimiser.step(sot.grad(loss)(model, IDS))
        assert sot.stats(step).compiles == 1
        assert sot.stats(optimiser.step).breaks == sot.stats(optimiser.step).fallbacks == 0
        states.append(model.state_dict())
    for name, start in Model().state_dict().items():
        assert not np.array_equal(states[0][name], start)
        np.testing.assert_allclose(states[1][name], states[0][name], atol=1e-9)


def test_adam_follows_its_formula():
    x, expected, mean, square = np.ones(3), np.ones(3), 0, 0
    optimiser = nn.Adam([x], lr=0.1)
    for step, g in enumerate(np.random.default_rng(0).normal(size=(5, 3)), 1):
        optimiser.step([g])
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        expected -= 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(x, expected, rtol=1e-12)


def test_a_gradient_of_the_wrong_shape_changes_nothing():
    parameters = {"a": np.ones(2), "b": np.ones(3)}
    with pytest.raises(ValueError, match="'b'"):
        nn.SGD(parameters).step({"a": np.ones(2), "b": np.ones(1)})
    assert parameters["a"].tolist() == [1, 1]
