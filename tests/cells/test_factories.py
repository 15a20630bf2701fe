"""Properties of all built-in model factories: registration, documentation, reprs and option validation."""

import inspect
import pkgutil

import jax
import pytest

import rnnlab as rl
from rnnlab.cells import MODELS
from rnnlab.nn.model_size import infer_output_size
from tests.cells.helpers import build_model, make_rbg_key


def test_models_mapping_matches_exported_factories():
    assert ["MODELS", *MODELS] == rl.cells.__all__
    assert all(getattr(rl.cells, name) is factory for name, factory in MODELS.items())


def test_no_factory_shadows_submodule():
    module_names = {module.name for module in pkgutil.iter_modules(rl.cells.__path__)}
    assert not module_names & MODELS.keys()


@pytest.mark.parametrize("name", MODELS)
def test_factory_docstring_documents_every_option(name):
    docstring = inspect.getdoc(MODELS[name])
    for parameter_name in inspect.signature(MODELS[name]).parameters:
        assert f"\n    {parameter_name}: " in docstring


@pytest.mark.parametrize("name", MODELS)
def test_model_supports_single_hidden_unit(name):
    model = MODELS[name](1)
    params = jax.eval_shape(lambda: model.init(make_rbg_key(), 2))
    assert infer_output_size(model, params, 2) >= 1
    assert str(model.initialisation) != "own"


@pytest.mark.parametrize("name", MODELS)
def test_model_repr_is_short(name):
    model = MODELS[name]()
    if isinstance(model, rl.Cell):
        assert repr(model) == f"{name}(hidden=64)"
    else:
        assert len(repr(model)) < 250


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lstm:forget_bias=1,chrono=10", "forget_bias=1.0 and chrono=10.0.*only one of them"),
        ("greff:variant=nfg,forget_bias=1", "no forget gate"),
        ("lstm:coupled=true,forget_gate=false", "requires both.*forget_gate=False"),
        ("lstm:peepholes=true,block=2", "requires block=1, got block=2"),
        ("lstm:input_gate=false,forget_gate=false,output_gate=false,block=2", "at least one gate"),
        ("gated:drivers=state+imput", "Did you mean 'input'"),
        ("gated:rung=4", "rung"),
        ("grid:priority=column", "got 'column'.*the axes are depth, time"),
        ("clockwork:base=10000", r"longest period.*got 10000\^3"),
    ],
)
def test_factory_rejects_invalid_options(spec, message):
    with pytest.raises(rl.InputError, match=message):
        build_model(spec)
