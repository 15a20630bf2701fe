"""Analysis inputs for a model that is imported from a torch state dict."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from rnnlab.api.flow.inputs import (
    AnalysisInputs,
    AnalysisTarget,
    FlowRequest,
    choose_batch_size,
    count_elements_per_time_step,
    make_batch_sampler,
)
from rnnlab.diagnostics import Probe, probe
from rnnlab.interop import load_weights
from rnnlab.tasks import Task
from rnnlab.training import resolve_run
from rnnlab.utils.errors import InputError
from rnnlab.utils.formatting import format_count

DEFAULT_NOISE_LENGTH = 100
_NOISE_ARGUMENTS = ("weights", "nonlinearity", "prefix", "batch", "length")


def prepare_imported_weights(path: Path, request: FlowRequest) -> AnalysisInputs:
    """Prepare the model in `path` as the only target, on the inputs of the requested task or on noise."""
    request.reject_other_arguments("weights", {*_NOISE_ARGUMENTS, "task", "data", "target"})
    config = request.config
    model, params, input_size = load_weights(path, config.nonlinearity, prefix=config.prefix)
    elements_per_time_step = count_elements_per_time_step(model, params, input_size)

    if "task" in request.settings:
        run = resolve_run(model="srn", **request.settings)  # Only the task of this run is used.
        _check_input_size(path, input_size, run.task, run.labels.task)
        sequence_length = len(run.task.infer_batch_shapes().inputs)
        batch_size = choose_batch_size(config, sequence_length, [elements_per_time_step])
        batch = make_batch_sampler(run.task, batch_size)(0)
        inputs = jax.nn.one_hot(batch.inputs, input_size) if run.task.symbols else batch.inputs
        xs = np.asarray(inputs, np.float32)
        lengths = batch.lengths
        cues = batch.cues
        input_description = f"inputs of the task {run.labels.task}"
    else:
        request.reject_other_arguments("weights and no task", _NOISE_ARGUMENTS)
        sequence_length = request.length or DEFAULT_NOISE_LENGTH
        batch_size = choose_batch_size(config, sequence_length, [elements_per_time_step])
        xs = np.random.default_rng(0).standard_normal((sequence_length, batch_size, input_size), np.float32)
        lengths = None
        cues = None
        input_description = "standard normal noise"

    def generate_probes() -> Iterator[Probe]:
        yield probe(model, params, xs, lengths=lengths, cues=cues)

    introduction = [
        f"The weights in {path.name}, on {input_description}: {format_count(batch_size, 'example')} of "
        f"sequence length {sequence_length:,}.",
        "No readout layer is imported, so the loss is the sum of the last outputs in each direction.",
    ]
    target = AnalysisTarget(path.stem, "imported", generate_probes())
    return AnalysisInputs([target], introduction, sequence_length * batch_size * elements_per_time_step)


def _check_input_size(path: Path, input_size: int, task: Task, task_label: str) -> None:
    task_input_size = task.symbols or task.infer_batch_shapes().inputs.shape[-1]
    if task_input_size != input_size:
        raise InputError(
            f"The weights in {path} expect {input_size} input features, but the task {task_label} has "
            f"{task_input_size}."
        )
