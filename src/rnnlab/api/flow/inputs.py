"""The inputs of a flow analysis, and the helpers that prepare them for any kind of model."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab.api.keywords import ModelLike, Models
from rnnlab.config.flow import FlowConfig
from rnnlab.config.settings import convert_setting
from rnnlab.diagnostics import Probe
from rnnlab.diagnostics.tangents import count_state_elements
from rnnlab.diagnostics.task_probes import validate_loss_step
from rnnlab.models.predictor import Predictor
from rnnlab.nn.network import Model, as_network, key_by_layer
from rnnlab.tasks import Batch, Task
from rnnlab.tasks.sources import Source
from rnnlab.training import memory
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

MIN_DEFAULT_BATCH_SIZE = 2
MAX_DEFAULT_BATCH_SIZE = 16
DEFAULT_ELEMENT_BUDGET = 4e6  # The default batch size keeps one probe under this many stored elements.
BYTES_PER_ELEMENT = 48  # A state element, its gradient, outputs, gates, and their float64 copies.
SCALARS_PER_TIME_STEP = 16  # Norms and exponents, counted as state elements.


@dataclass(frozen=True)
class FlowRequest:
    """The validated arguments of a flow analysis.

    Attributes:
        config: The examples, the loss and any imported weights.
        settings: The values of those `FLOW_SETTINGS` that the user set.
        models: The untrained models, or None for the default ones.
        model: The custom model of a trained run, if it cannot be loaded from the run's record.
    """

    config: FlowConfig
    settings: Mapping[str, object] = field(default_factory=dict)
    models: Models | None = None
    model: ModelLike | None = None

    @property
    def length(self) -> int | None:
        """The requested sequence length, if any."""
        return convert_setting("length", self.settings.get("length"))

    def reject_other_arguments(self, subject: str, allowed_names: Collection[str]) -> None:
        """Raise `InputError` for an argument that is set but is not in the `allowed_names` of `subject`."""
        arguments = {"models": self.models, "model": self.model, **self.settings, **vars(self.config)}
        for name, value in arguments.items():
            if value is not None and name not in allowed_names:
                raise InputError(
                    f"The option {name} cannot be used with {subject}. The valid options are "
                    f"{', '.join(sorted(allowed_names))}."
                )


@dataclass(frozen=True)
class AnalysisTarget:
    """One model to analyze.

    Attributes:
        label: The model's name in results.
        description: The origin of its weights, for legends.
        probes: One probe for each seed. They are computed lazily, on the thread that iterates.
        history: The training history of a trained model.
    """

    label: str
    description: str
    probes: Iterable[Probe]
    history: Mapping[str, np.ndarray] | None = None


@dataclass(frozen=True)
class AnalysisInputs:
    """The models of one analysis.

    Attributes:
        targets: The models, in the order of the report.
        introduction: The report's opening paragraphs.
        max_element_count: The stored elements of the largest probe: time steps × batch size × elements per step.
    """

    targets: list[AnalysisTarget]
    introduction: list[str]
    max_element_count: int


def count_elements_per_time_step(model: Model, params: PyTree, input_size: int) -> int:
    """Count the elements that a probe stores for one time step of one example."""

    def make_initial_state(params: PyTree) -> PyTree:
        return as_network(model).start(key_by_layer(model, params), 1)

    state_shapes = jax.eval_shape(make_initial_state, params)
    return count_state_elements(state_shapes) + input_size + SCALARS_PER_TIME_STEP


def choose_batch_size(
    config: FlowConfig, sequence_length: int, element_counts_per_time_step: Sequence[int]
) -> int:
    """Return the number of examples, raising `InputError` if the probes of all models do not fit in memory."""
    batch_size = config.batch
    if batch_size is None:
        budget_batch_size = DEFAULT_ELEMENT_BUDGET // (sequence_length * max(element_counts_per_time_step))
        batch_size = int(np.clip(budget_batch_size, MIN_DEFAULT_BATCH_SIZE, MAX_DEFAULT_BATCH_SIZE))

    required_bytes = BYTES_PER_ELEMENT * sequence_length * batch_size * sum(element_counts_per_time_step)
    available_bytes = memory.get_available_bytes()
    if required_bytes > available_bytes:
        raise InputError(
            f"Storing every state at length={sequence_length} and batch={batch_size} requires about "
            f"{required_bytes / 1e9:,.1f} GB, but {available_bytes / 1e9:,.1f} GB are available. "
            "Reduce length, batch or the model size."
        )
    return batch_size


def make_batch_sampler(task: Task, batch_size: int) -> Callable[[int], Batch]:
    """Return a cached function from a seed to a training batch of the task's longest shape."""

    @jax.jit
    def sample_batch(source: Source, seed: int) -> Batch:
        return source.sample_batch(jax.random.key(seed), jnp.int32(0), batch_size, source.bucket_count - 1)

    return functools.cache(functools.partial(sample_batch, task.source))


def describe_loss(
    task: Task, sequence_length: int, loss_step: int | None, predictors: Collection[Predictor]
) -> str:
    """Validate `loss_step` for each predictor, and return a description of the differentiated loss."""
    for predictor in predictors:
        validate_loss_step(predictor, sequence_length, loss_step)
    if task.target_at == "end":
        return "The loss is the task's loss at the end of each sequence."

    time_step_limit = "" if loss_step is None else f" up to step {loss_step:,}"
    description = (
        "This task has a loss at every time step, whose sum would hide the decay of the gradient. Only the loss "
        f"at each sequence's last scored step{time_step_limit} is differentiated, and lags count back from that step."
    )
    if not all(predictor.network.causal for predictor in predictors):
        description += " Backward layers use the first scored step instead."
    return description
