"""The horizon search, checked against known horizons."""

import math

import jax
import jax.numpy as jnp
from hypothesis import given, strategies as st

import rnnlab as rl
from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_history
from rnnlab.sweeps.horizon import choose_next_length


@given(st.integers(1, 3000), st.integers(2, 40))
def test_length_search_brackets_true_horizon(true_horizon, initial_length):
    is_learned_by_length = {}
    length = initial_length
    while length:
        assert length not in is_learned_by_length
        is_learned_by_length[length] = length <= true_horizon
        length = choose_next_length(is_learned_by_length, 2000)
    horizon = max((length for length, is_learned in is_learned_by_length.items() if is_learned), default=0)
    assert len(is_learned_by_length) <= 13
    if true_horizon < initial_length:
        assert horizon == 0
    else:
        assert min(true_horizon, 2000) / 1.25 <= horizon <= true_horizon


def make_delay_task(length=4):
    """The target is the first input, which a shift register outputs exactly if its size is at least `length`."""

    def sample_batch(key, batch_size):
        xs = jax.random.normal(key, (length, batch_size, 1))
        return rl.Batch(xs, xs[0])

    return rl.Task(sample_batch, rl.heads.regression(), baseline=1.0, solved=lambda score: score.loss < 0.1)


def test_horizon_of_shift_register_equals_its_size(tmp_path):
    def shift_state(params, state, x):
        state = jnp.concatenate([x, state[:, :-1]], axis=1)
        return state, state

    shift_register = rl.Cell(
        lambda key, input_size: {}, lambda params, batch_size: jnp.zeros((batch_size, 5)), shift_state
    )
    settings = {"task": make_delay_task, "lr": [0.1], "seeds": 1, "steps": 100, "engine": "scan"}
    table = rl.horizon({"register": shift_register}, length=4, max_length=12, out=tmp_path, **settings)
    (row,) = table.to_dict("records")
    trained_lengths = [record.settings["length"] for record in ExperimentDirectory(tmp_path).list_records()]
    assert sorted(trained_lengths) == [4, 5, 6, 8]
    assert (row["horizon"], row["not_learned"], row["solved"]) == (5, 6, 1)
    # An input is shifted out after five steps.
    assert (row["reach"], row["reach_is_bound"]) == (5, False)
    history = read_history(next((tmp_path / "runs").iterdir()))
    assert math.isfinite(history["flow"][0][3])
