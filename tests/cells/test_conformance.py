"""Checks that every built-in model must pass. A new model adds a row to `MODEL_SPECS`."""

import inspect
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import rnnlab as rl
from rnnlab.cells import MODELS
from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.execution.traversal import run_layers
from rnnlab.models.predictor import Predictor
from rnnlab.models.specification import ModelSpec
from rnnlab.nn.network import as_network, key_by_layer
from rnnlab.utils.pytrees import get_inexact_leaves, is_inexact
from tests.cells.helpers import (
    assert_close,
    build_model,
    make_rbg_key,
    sample_inputs,
    sample_like,
    sample_params,
)

MODEL_SPECS = [
    "srn",
    "jordan:outputs=3",
    "irnn",
    "gated",
    "lstm",
    "lstm1997:block=2,truncated=false",
    "greff:variant=fgr",
    "gru",
    "dt",
    "dts",
    "dots",
    "graves:layers=2",
    "depth_gated",
    "grid",
    "grid:dimensions=3,width=2,layers=1",
    "vrnn",
    "clockwork:modules=3",
    "clockwork_lstm:modules=2",
    "exprnn",
    "lru",
    "mingru",
    "lem",
    "slstm:heads=2",
]
SEQUENCE_LENGTH = 6
BATCH_SIZE = 3
INPUT_SIZE = 3
RAGGED_LENGTHS = np.int32([6, 4, 1])
FULL_LENGTHS = np.full(BATCH_SIZE, SEQUENCE_LENGTH)


class Evaluation(NamedTuple):
    loss: np.ndarray
    state: object
    ys: np.ndarray
    gradients: list  # one for each inexact leaf of (params, xs, state)


class ModelCase:
    """A model with random weights and inputs. The tests share its one compiled function for each engine."""

    def __init__(self, spec):
        self.spec = spec
        self.model = build_model(spec, hidden=5)  # an odd size makes blocks and heads uneven
        self.params = sample_params(self.model, INPUT_SIZE)
        self.xs = sample_inputs(SEQUENCE_LENGTH, BATCH_SIZE, INPUT_SIZE)
        value_and_grad = jax.value_and_grad(self.compute_loss, has_aux=True, allow_int=True)
        self.compiled_value_and_grad = jax.jit(value_and_grad, static_argnums=3)
        with jax.enable_x64():
            zero_state = jax.device_get(self.model.start(self.params, BATCH_SIZE))
        self.state = self.evaluate_model(state=zero_state).state  # a zero state can mask errors

    def compute_loss(self, inputs, lengths, time, engine):
        """Return a random linear function of all outputs, and `(state, ys)`."""
        params, xs, state = inputs
        key = jax.random.key(3)
        state_and_ys = rl.unroll(self.model, params, xs, lengths, engine, state=state, time=time, key=key)
        leaves = get_inexact_leaves(state_and_ys)
        network = as_network(self.model)
        if network.latent:  # the prior affects the loss only through the KL term
            options = UnrollOptions(make_valid_mask(xs, lengths), key=key, record=("kl",), engine=engine)
            network_output = run_layers(network, {"cell": params}, xs, {"cell": state}, options)
            leaves.append(network_output.layer_outputs["cell"].values["kl"])
        weights = sample_like(leaves, seed=2, dtype=np.float32)
        loss = sum((leaf * weight).sum() for leaf, weight in zip(leaves, weights, strict=True))
        return loss, state_and_ys

    def evaluate_model(self, params=None, xs=None, state=None, lengths=RAGGED_LENGTHS, time=0, engine="scan"):
        inputs = (
            self.params if params is None else params,
            self.xs if xs is None else xs,
            self.state if state is None else state,
        )
        with jax.enable_x64(engine != "fused"):
            outputs, gradients = jax.device_get(self.compiled_value_and_grad(inputs, lengths, time, engine))
        loss, (final_state, ys) = outputs
        inexact_gradients = [leaf for leaf in jax.tree.leaves(gradients) if leaf.dtype != jax.dtypes.float0]
        return Evaluation(loss, final_state, ys, inexact_gradients)


def stack_trees(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@pytest.fixture(scope="module", params=MODEL_SPECS)
def case(request):
    return ModelCase(request.param)


def test_model_specs_cover_every_model():
    assert {spec.partition(":")[0] for spec in MODEL_SPECS} == set(MODELS)


def test_gradients_match_finite_differences(case):
    leaves, treedef = jax.tree.flatten((case.params, case.xs, case.state))

    def compute_perturbed_loss(index, perturbation):
        perturbed_leaves = list(leaves)
        perturbed_leaves[index] = leaves[index] + perturbation
        return case.evaluate_model(*jax.tree.unflatten(treedef, perturbed_leaves)).loss

    inexact_indices = [index for index, leaf in enumerate(leaves) if is_inexact(leaf)]
    for index, gradient in zip(inexact_indices, case.evaluate_model().gradients, strict=True):
        direction = sample_like(leaves[index], seed=index)
        upper_loss = compute_perturbed_loss(index, 1e-6 * direction)
        lower_loss = compute_perturbed_loss(index, -1e-6 * direction)
        expected = (upper_loss - lower_loss) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-6, abs=1e-7)


def test_unroll_in_two_chunks_equals_single_unroll(case):
    expected = case.evaluate_model(lengths=FULL_LENGTHS)
    first_chunk = case.evaluate_model(lengths=np.full(BATCH_SIZE, 1))
    shifted_xs = np.roll(case.xs, -1, axis=0)
    second_chunk = case.evaluate_model(
        xs=shifted_xs, state=first_chunk.state, lengths=FULL_LENGTHS - 1, time=1
    )
    ys = np.concatenate([first_chunk.ys[:1], second_chunk.ys[:-1]])
    assert_close((second_chunk.state, ys), (expected.state, expected.ys))


def test_outputs_are_independent_of_later_steps_and_other_rows(case):
    perturbed_xs = case.xs.copy()
    perturbed_xs[3:, 0] += 2
    ys = case.evaluate_model(lengths=FULL_LENGTHS).ys
    perturbed_ys = case.evaluate_model(xs=perturbed_xs, lengths=FULL_LENGTHS).ys
    assert_close((perturbed_ys[:3], perturbed_ys[:, 1:]), (ys[:3], ys[:, 1:]), 0)
    assert np.abs(perturbed_ys[3:, 0] - ys[3:, 0]).max() > 1e-6


def test_padding_values_do_not_affect_outputs_or_gradients(case):
    is_padding = np.arange(SEQUENCE_LENGTH)[:, None] >= RAGGED_LENGTHS
    actual = case.evaluate_model(xs=np.where(is_padding[..., None], [np.nan, np.inf, -1e300], case.xs))
    assert_close(actual, case.evaluate_model(), 0)
    assert not actual.ys[is_padding].any()


def test_count_params_equals_number_of_weights_with_gradient(case):
    """Take the union over several weight samples, because an inactive ReLU has a zero gradient."""
    gradient_masks = [np.zeros(leaf.shape, bool) for leaf in jax.tree.leaves(case.params)]
    for seed in range(30):
        gradients = case.evaluate_model(sample_like(case.params, seed), lengths=FULL_LENGTHS).gradients
        param_gradients = gradients[: len(gradient_masks)]
        for mask, gradient in zip(gradient_masks, param_gradients, strict=True):
            mask |= gradient != 0
    assert rl.count_params(case.model, case.params) == sum(mask.sum() for mask in gradient_masks)


def test_vmap_over_params_equals_loop(case):
    def unroll_model(params):
        # JAX caches the dtype of a constant array even after x64 is disabled, so pass copies.
        xs, state = jax.tree.map(np.copy, (case.xs, case.state))
        _, state_and_ys = case.compute_loss((params, xs, state), RAGGED_LENGTHS, 0, "auto")
        return state_and_ys

    param_sets = [case.params, sample_like(case.params, seed=5)]
    with jax.enable_x64():
        actual = jax.jit(jax.vmap(unroll_model))(stack_trees(param_sets))
    evaluations = [case.evaluate_model(params) for params in param_sets]
    assert_close(actual, stack_trees([(evaluation.state, evaluation.ys) for evaluation in evaluations]))


def test_deferred_engine_equals_scan(case):
    assert_close(case.evaluate_model(engine="deferred"), case.evaluate_model())


def test_fused_engine_equals_scan(case):
    assert_close(case.evaluate_model(engine="fused"), case.evaluate_model(), 2e-4)


def test_step_is_traced_once_for_all_time_steps_and_values(case):
    traced_cells = []

    def add_trace_counter(cell):
        def step(*arguments):
            traced_cells.append(cell)
            return cell.step(*arguments)

        return replace(cell, step=step)

    network = as_network(case.model).map_cells(add_trace_counter)
    for seed in range(2):
        params = key_by_layer(case.model, sample_like(case.params, seed, np.float32))
        xs = sample_inputs(1000, BATCH_SIZE, INPUT_SIZE, seed=seed, dtype=np.float32)
        jax.eval_shape(lambda params, xs: rl.unroll(network, params, xs, engine="scan"), params, xs)
        assert len(traced_cells) == len(network.layers)


def test_training_learns_to_recall_first_input(case):
    """Train from `model.init`, with traced float options as in a sweep."""
    batch_size = 16
    update_count = 200
    spec = ModelSpec.parse(case.spec).replace_options({"hidden": 8})
    parameters = inspect.signature(spec.factory).parameters.values()
    float_options = {
        option.name: option.default for option in parameters if isinstance(option.default, float)
    }
    labels = np.arange(batch_size) % 2
    signal = np.zeros((SEQUENCE_LENGTH, batch_size, 1))
    signal[0, :, 0] = 2 * labels - 1
    noise = 0.3 * sample_inputs(SEQUENCE_LENGTH, batch_size, 1)
    train_inputs = np.concatenate([signal, noise], axis=-1).astype(np.float32)
    held_out_inputs = np.concatenate([signal, -noise], axis=-1).astype(np.float32)
    optimizer = optax.adam(0.02)

    @jax.jit
    def train_model(key, float_options):
        predictor = Predictor(spec.build_model(**float_options), rl.heads.categorical(2), 2)
        initial_params, unflatten = ravel_pytree(predictor.init(key))

        def compute_loss(flat_params, inputs):
            batch = rl.Batch(inputs, labels)
            _, outputs, kl = predictor.apply(
                unflatten(flat_params), batch, None, UnrollOptions(engine="scan")
            )
            loss_mask = predictor.make_loss_mask(batch, None)
            return predictor.compute_loss_totals(outputs, kl, batch, loss_mask).loss / batch_size

        def apply_update(carry, inputs):
            flat_params, optimizer_state = carry
            loss, gradient = jax.value_and_grad(compute_loss)(flat_params, inputs)
            update, optimizer_state = optimizer.update(gradient, optimizer_state)
            return (flat_params + update, optimizer_state), loss

        is_last_update = jnp.arange(update_count)[:, None, None, None] == update_count - 1
        inputs_by_update = jnp.where(is_last_update, held_out_inputs, train_inputs)
        _, losses = jax.lax.scan(
            apply_update, (initial_params, optimizer.init(initial_params)), inputs_by_update
        )
        return losses

    losses = train_model(make_rbg_key(), float_options)
    assert losses[0] > 0.3
    assert losses[-1] < 0.1  # on the held-out inputs; the loss at chance level is 0.69
