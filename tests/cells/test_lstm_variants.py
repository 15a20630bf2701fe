"""The truncated gradient, the size and the initialization of the 1997 LSTM."""

import jax
import numpy as np
import pytest

import rnnlab as rl
from tests.cells.helpers import build_and_init, build_model, sample_inputs, sample_like, sample_params
from tests.cells.numpy_models import run_lstm1997


@pytest.mark.usefixtures("float64")
def test_lstm1997_gradient_treats_recurrent_inputs_as_constants():
    model = build_model("lstm1997:block=2")
    params = sample_params(model)
    xs = sample_inputs(9, 2, 3)
    direction = sample_like(params, seed=4)
    recurrent_inputs = []
    list(run_lstm1997(params, xs, recurrent_input_log=recurrent_inputs))

    def compute_reference_loss(step_size, fixed_recurrent_inputs):
        perturbed_params = jax.tree.map(lambda weight, offset: weight + step_size * offset, params, direction)
        ys = list(run_lstm1997(perturbed_params, xs, fixed_recurrent_inputs))
        return ys[-1].sum()

    def estimate_derivative(fixed_recurrent_inputs):
        upper_loss = compute_reference_loss(1e-6, fixed_recurrent_inputs)
        lower_loss = compute_reference_loss(-1e-6, fixed_recurrent_inputs)
        return (upper_loss - lower_loss) / 2e-6

    def compute_loss(params):
        _, ys = rl.unroll(model, params, xs)
        return ys[-1].sum()

    gradient = jax.jit(jax.grad(compute_loss))(params)
    derivative = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))
    assert derivative == pytest.approx(estimate_derivative(recurrent_inputs), rel=1e-6)
    assert derivative != pytest.approx(estimate_derivative(None), rel=0.01)


def test_lstm1997_param_count_matches_paper_adding_experiment():
    model = build_model("lstm1997:block=2")
    readout_param_count = 4 + 1
    assert rl.count_params(model, sample_params(model, input_size=2)) + readout_param_count == 93


def test_lstm1997_init_matches_paper_adding_experiment():
    _, params = build_and_init("lstm1997:block=2", input_size=50)
    assert params["gates"].b.tolist() == [-3, -6, 0, 0]
    assert 0.09 < np.abs(np.vstack(params["gates"].w)).max() <= 0.1
