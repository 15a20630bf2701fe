"""Models for inference tests, whose outputs are known without training."""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import rnnlab as rl
from rnnlab.inference.trained import Trained
from rnnlab.models.predictor import Predictor
from rnnlab.storage.run_record import RunRecord
from rnnlab.training.components import make_factory_spec

# The state is the sum of the inputs, and the output is the current input concatenated with that sum.
CUMULATIVE_SUM_CELL = rl.Cell(
    init=lambda key, input_size: jnp.zeros(input_size),
    start=lambda params, batch_size: jnp.zeros((batch_size, len(params))),
    step=lambda params, total, x: (total + x, jnp.concatenate([x, total + x], -1)),
)


class InferenceModel(NamedTuple):
    """The leading arguments of `predict_table` and `generate_sample`."""

    predictor: Predictor
    params: dict
    task: rl.Task


def build_linear_model(task, input_weights=0.0, sum_weights=0.0, bias=0.0):
    """Build a model whose output is `x @ input_weights + sum(xs) @ sum_weights + bias`."""
    predictor = Predictor.for_task(CUMULATIVE_SUM_CELL, task)
    zeros = jnp.zeros((predictor.input_size, task.head.size))
    readout = rl.Linear(jnp.vstack([zeros + input_weights, zeros + sum_weights]), zeros[0] + bias)
    return InferenceModel(predictor, {"model": jnp.zeros(predictor.input_size), "readout": readout}, task)


def build_untrained_model(model, task):
    predictor = Predictor.for_task(model, task)
    return InferenceModel(predictor, jax.jit(predictor.init)(jax.random.key(0)), task)


def wrap_as_trained(model, task_name, data_path=None, result=None):
    """Wrap an `InferenceModel` as `Trained`, with a minimal record and no files."""
    record = RunRecord(
        run_id="0123",
        origin_id="0123",
        identity={"data": model.task.fingerprint},
        metadata={},
        result=result,
        settings={"model": "linear", "task": task_name, "data": None, "lr": 0.01},
        source_paths={} if data_path is None else {"data": str(data_path)},
    )
    task_spec = make_factory_spec("task", task_name)
    return Trained(Path("0123"), model.predictor, model.params, model.task, {}, record, task_spec)
