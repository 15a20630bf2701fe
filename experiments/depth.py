"""Does the gradient reach the bottom of a deep stack, and what does a backward direction add?

The first part measures the gradient of the last output at every layer and lag of four untrained networks. The second
part trains a unidirectional and a bidirectional LSTM on a task whose labels depend on future inputs.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array

import rnnlab as rl
from experiments._cli import Report, Section, main
from experiments._comparisons import Settings

HIDDEN_SIZE = 32
INPUT_SIZE = 8
BATCH_SIZE = 16
SEQUENCE_LENGTH = 60
LAYER_COUNT = 8
NETWORK_BUILDERS = {
    "stacked": lambda layer_count: rl.stack(*[rl.cells.lstm(HIDDEN_SIZE)] * layer_count),
    "skip": lambda layer_count: rl.stack(*[rl.cells.lstm(HIDDEN_SIZE)] * layer_count, skip=True),
    "depth-gated": lambda layer_count: rl.cells.depth_gated(HIDDEN_SIZE, layers=layer_count),
    "grid": lambda layer_count: rl.cells.grid(HIDDEN_SIZE, layers=layer_count),
}

LETTER_COUNT = 4
BLANK_TOKEN = LETTER_COUNT
BLANK_PROBABILITY = 0.8
DIRECTION_MODELS = {"one way": "lstm", "two ways": "lstm:bidirectional=true"}
SETTINGS: Settings = {
    "models": DIRECTION_MODELS,
    "params": 2000,
    "steps": 500,
    "lr": [0.01, 0.03],
    "seeds": 3,
}
QUICK_SETTINGS: Settings = {
    "models": {"two ways": "srn:bidirectional=true"},
    "hidden": 8,
    "steps": 100,
    "lr": 0.03,
    "seeds": 1,
}


def make_next_letter_task(length: int = 40) -> rl.Task:
    """Label each time step with the first letter at or after it. The last time step is never a blank."""

    def sample_batch(key: Array, batch_size: int) -> rl.Batch:
        letter_key, blank_key = jax.random.split(key)
        letters = jax.random.randint(letter_key, (length, batch_size), 0, LETTER_COUNT)
        blank_mask = jax.random.bernoulli(blank_key, BLANK_PROBABILITY, (length, batch_size))
        blank_mask = blank_mask.at[-1].set(False)
        letter_positions = jnp.where(blank_mask, length, jnp.arange(length)[:, None])
        next_letter_positions = jax.lax.cummin(letter_positions, reverse=True)
        inputs = jnp.where(blank_mask, BLANK_TOKEN, letters)
        return rl.Batch(inputs, targets=jnp.take_along_axis(letters, next_letter_positions, 0))

    return rl.Task(
        sample_batch,
        rl.heads.categorical(LETTER_COUNT),
        baseline=BLANK_PROBABILITY * (length - 1) / length * math.log(LETTER_COUNT),
        baseline_name="the best without the future",
        target_at="steps",
        solved=lambda score: score.accuracy > 0.99,
        symbols=LETTER_COUNT + 1,
    )


def measure_flow_by_layer(network_names: Sequence[str], layer_count: int) -> Section:
    """Plot the gradient norm by layer and lag, and tabulate it for the first and last layer and lag."""
    xs = jax.random.normal(jax.random.key(1), (SEQUENCE_LENGTH, BATCH_SIZE, INPUT_SIZE))
    flows = {}
    for name in network_names:
        network = NETWORK_BUILDERS[name](layer_count)
        flows[name] = rl.gradient_flow(network, network.init(jax.random.key(0), INPUT_SIZE), xs)
    figure = rl.plot(flows, "layers")
    boundary_rows = figure.data.query(
        f"layer in ('layer1', 'layer{layer_count}') and lag in (1, {SEQUENCE_LENGTH})"
    )
    relative_norms = 10 ** boundary_rows.pivot_table("log10_median", "model", ["layer", "lag"], sort=False)
    relative_norms.columns = [f"{layer}, lag {lag}" for layer, lag in relative_norms.columns]
    return [figure, relative_norms.reset_index()]


def run_experiment(output_directory: Path, quick: bool) -> Report:
    network_names = ["stacked"] if quick else list(NETWORK_BUILDERS)
    depth_section = measure_flow_by_layer(network_names, layer_count=2 if quick else LAYER_COUNT)
    settings = QUICK_SETTINGS if quick else SETTINGS
    results = rl.compare(
        task={"next_letter": make_next_letter_task},
        probe=False,
        out=output_directory / "next-letter",
        **settings,
    )
    return {"Depth": depth_section, "Directions": [rl.plot(results), rl.summary(results)]}


if __name__ == "__main__":
    main(run_experiment)
