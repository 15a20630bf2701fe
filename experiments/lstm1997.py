"""Do the results of the 1997 LSTM replicate, and why did it need a forget gate?

The first part uses the networks, gate biases, learning rates and training procedure of Hochreiter and Schmidhuber
(1997): the truncated gradient, sigmoid outputs, squared error, and plain SGD at batch size 1. The second part uses
the continual Reber stream of Gers, Schmidhuber and Cummins (1999), on which the state is never reset.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

import rnnlab as rl
from experiments._cli import Report, Section, main
from experiments._comparisons import Settings, run_comparisons

TargetEncoder = Callable[[Array], Array]  # the task's targets -> the expected sigmoid outputs
CorrectnessFunction = Callable[[Array, Array], Array]  # (logits, targets) -> boolean mask

MEAN_REBER_STRING_LENGTH = 11


def replace_loss_with_squared_error(
    task: rl.Task,
    encode_targets: TargetEncoder,
    is_correct: CorrectnessFunction | None,
    loss_scale: float = 1,
) -> rl.Task:
    """Replace the loss of `task` with `loss_scale / 2 * sum((sigmoid(logits) - encode_targets(targets)) ** 2)`."""

    def compute_loss(logits: Array, targets: Array) -> Array:
        return loss_scale / 2 * jnp.square(jax.nn.sigmoid(logits) - encode_targets(targets)).sum(-1)

    head = replace(task.head, unit="squared error", loss=compute_loss, correct=is_correct)
    return replace(task, head=head, output_bias=0.0)


def make_tolerance_check(tolerance: float, encode_targets: TargetEncoder) -> CorrectnessFunction:
    def is_within_tolerance(logits: Array, targets: Array) -> Array:
        return (jnp.abs(jax.nn.sigmoid(logits) - encode_targets(targets)) < tolerance).all(-1)

    return is_within_tolerance


def make_reber_task() -> rl.Task:
    def normalize_mask(valid_next_mask: Array) -> Array:
        return valid_next_mask / jnp.maximum(valid_next_mask.sum(-1, keepdims=True), 1)

    # The paper updates at every time step. The loss here is a mean over time, so it is scaled to match their sum.
    task = rl.tasks.reber()
    return replace_loss_with_squared_error(
        task, normalize_mask, task.head.correct, loss_scale=MEAN_REBER_STRING_LENGTH
    )


def make_adding_task(length: int = 100) -> rl.Task:
    task = rl.tasks.adding(length, form=1997)
    return replace_loss_with_squared_error(task, jnp.asarray, make_tolerance_check(0.04, jnp.asarray))


def make_temporal_order_task(length: int = 100) -> rl.Task:
    def encode_one_hot(classes: Array) -> Array:
        return jax.nn.one_hot(classes, 4)

    task = rl.tasks.temporal_order(length)
    return replace_loss_with_squared_error(task, encode_one_hot, make_tolerance_check(0.3, encode_one_hot))


REBER_CASE = {
    "task": {"reber": make_reber_task},
    "models": "lstm1997:block=2,hidden=6,scale=0.2,input_bias=0,output_bias=-3",
    "steps": 200_000,
}
PAPER_CASES: dict[str, Settings] = {
    "embedded Reber": REBER_CASE,
    "embedded Reber, slower": {**REBER_CASE, "lr": 0.1},
    "adding": {
        "task": {"adding": make_adding_task},
        "models": "lstm1997:block=2,hidden=4,input_bias=-6",
        "steps": 300_000,
    },
    "temporal order": {
        "task": {"temporal_order": make_temporal_order_task},
        "models": "lstm1997:block=2,hidden=4,input_bias=-4",
        "steps": 150_000,
    },
}
PAPER_SETTINGS: Settings = {
    "optimizer": "sgd",
    "lr": 0.5,
    "batch": 1,
    "clip": 0,
    "schedule": "constant",
    "eval_every": 1000,
}
QUICK_CASES = {"temporal order": {**PAPER_CASES["temporal order"], "length": 10, "steps": 20_000}}

STREAM_MODEL = "lstm:hidden=8,block=2,truncated=true,input_activation=1997,output_activation=1997"
STREAM_SETTINGS: Settings = {
    "task": "continual_reber",
    "models": {"no forget gate": f"{STREAM_MODEL},forget_gate=false", "forget gate": STREAM_MODEL},
    "steps": 4000,
    "lr": [0.01, 0.03],
    "widen": 1,
    "seeds": 5,
}


def replicate_paper(output_directory: Path, quick: bool) -> Section:
    cases = QUICK_CASES if quick else PAPER_CASES
    results = run_comparisons(output_directory, cases, seeds=1 if quick else 5, **PAPER_SETTINGS)
    best_settings = pd.concat(results.values(), ignore_index=True)
    table = rl.summary(results)[["case", "lr", "params", "updates to solve"]]
    table["solved validation"] = [
        f"{row.valid_solved * row.runs:.0f} of {row.runs}" for row in best_settings.itertuples()
    ]
    table["wrong in the test"] = (1 - best_settings["test_accuracy"]).map("{:.2%}".format)
    caption = (
        "Each update uses one sequence. The last column is the test error rate, per time step for Reber."
    )
    return [table, caption]


def run_experiment(output_directory: Path, quick: bool) -> Report:
    report = {"The rule of 1997": replicate_paper(output_directory, quick)}
    if not quick:
        results = rl.compare(probe=False, out=output_directory / "continual-reber", **STREAM_SETTINGS)
        report["Continual Reber"] = [rl.plot(results), rl.summary(results)]
    return report


if __name__ == "__main__":
    main(run_experiment)
