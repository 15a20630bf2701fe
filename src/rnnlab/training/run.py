"""A fully resolved training run: its configuration, its components and its id."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import jax
from jax import Array

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.config.settings import TRAINING_SETTINGS, Role, TrainingConfig
from rnnlab.models.predictor import Predictor
from rnnlab.models.specification import ModelSpec
from rnnlab.tasks import Task
from rnnlab.training.hyperparameters import Hyperparameters, extract_hyperparameters
from rnnlab.training.identity import (
    IDENTITY_SETTINGS,
    MODEL_KEY,
    OPTIMIZER_KEY,
    STORED_SETTINGS,
    TASK_KEY,
    Fingerprints,
    Identity,
    build_identity,
    compute_digest,
    format_option_key,
)
from rnnlab.training.result import StoredValue
from rnnlab.training.stored_names import LABEL_NAMES
from rnnlab.training.truncation import TruncationConfig
from rnnlab.utils.pytrees import PyTree


class KeyPurpose(enum.Enum):
    """The independent random streams of a run. Results depend on the values."""

    PARAMS = 0
    DATA = 1
    NOISE = 2
    EVALUATION = 3
    FLOSSING = 4


def derive_key(seed: Array | int, purpose: KeyPurpose) -> Array:
    """Return the PRNG key of one random stream of the run with this `seed`."""
    return jax.random.fold_in(jax.random.key(seed), purpose.value)


@dataclass(frozen=True)
class RunLabels:
    """The labels of a run in the results table. They are not part of its identity.

    Attributes:
        model: The specification string or the label of the `model` setting.
        task: The specification string or the label of the `task` setting.
        optimizer: The specification string or the label of the `optimizer` setting.
        window: The requested window, even where a stream's batch length implements it without truncation.
        length: The sequence length.
        data: The path or dataset name, "arrays" for data in memory, or None.
        param_budget: The `params` setting.
    """

    model: str
    task: str
    optimizer: str
    window: int | None
    length: int
    data: str | None
    param_budget: int | None

    def to_columns(self) -> dict[str, StoredValue]:
        """Return the labels by their stored names."""
        return {stored_name: getattr(self, field_name) for field_name, stored_name in LABEL_NAMES.items()}


@dataclass(frozen=True, eq=False)
class Run:
    """One training run, with every default applied.

    Attributes:
        config: The training settings.
        model_spec: The model's factory and options, including its hidden size.
        task_spec: The task's factory and options, without `data`.
        task: The task that `task_spec` built from the data.
        optimizer_spec: The optimizer's factory and options.
        labels: The labels of the run in the results table.
        fingerprints: Hashes of the data and of custom code.
        other_lengths: The task at each of `test_lengths`.
        failure: The exception that a custom model raised when it was first traced, as one line.
    """

    config: TrainingConfig
    model_spec: ModelSpec
    task_spec: FactorySpec
    task: Task
    optimizer_spec: FactorySpec
    labels: RunLabels
    fingerprints: Fingerprints
    other_lengths: Mapping[int, Task] = field(default_factory=dict)
    failure: str | None = None

    @cached_property
    def identity(self) -> Identity:
        """The settings, options and fingerprints that determine the parameters, as a JSON object."""
        specs = {MODEL_KEY: self.model_spec, TASK_KEY: self.task_spec, OPTIMIZER_KEY: self.optimizer_spec}
        return build_identity(self.config, specs, self.fingerprints)

    @cached_property
    def id(self) -> str:
        """The digest of `identity`, which names the run directory."""
        return compute_digest(self.identity)

    @cached_property
    def compilation_key(self) -> str:
        """A digest that is equal for runs that can share their compiled code."""
        static_values = dict(self.identity)
        for name in IDENTITY_SETTINGS:
            role = TRAINING_SETTINGS[name].role
            if role is Role.TRACED_IF_NONZERO:
                static_values[name] = bool(static_values[name])
            elif role is not Role.STATIC:
                del static_values[name]
        # The value of a traced option is an argument, but whether the option is set changes the program.
        for name in self.model_spec.traced_options:
            static_values[format_option_key(MODEL_KEY, name)] = Role.TRACED.name
        return compute_digest([static_values, jax.enable_x64.value])

    @property
    def config_columns(self) -> dict[str, StoredValue]:
        """The values of `config` by their stored names."""
        return {name: getattr(self.config, name) for name in STORED_SETTINGS}

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The settings and model options that compiled code receives as arguments."""
        return extract_hyperparameters(self.config, self.model_spec.traced_options)

    @property
    def truncation(self) -> TruncationConfig | None:
        """The truncation window and stride, or None for full backpropagation."""
        if self.config.window is None or self.config.stride is None:
            return None
        return TruncationConfig(self.config.window, self.config.stride)

    @property
    def initialisation(self) -> str:
        """The label of the model's initialization scheme. Empty if the model cannot be built."""
        return "" if self.failure else str(self.model_spec.build_model().initialisation)

    @property
    def id_includes_steps(self) -> bool:
        """Whether `id` depends on `steps`. If not, a larger `steps` resumes this run."""
        return self.fingerprints.steps is not None

    def include_steps_in_id(self) -> Self:
        """Return a copy whose id depends on `steps`, for a sweep over that setting."""
        return replace(self, fingerprints=replace(self.fingerprints, steps=str(self.config.steps)))

    def exclude_steps_from_id(self) -> Self:
        """Return a copy whose id does not depend on `steps`."""
        return replace(self, fingerprints=replace(self.fingerprints, steps=None))

    def build_predictor(self, **traced_options: Array) -> Predictor:
        """Build the predictor, with `traced_options` in place of the model options of the same names."""
        return Predictor.for_task(self.model_spec.build_model(**traced_options), self.task)

    def init_params(self, seed: Array | int, **traced_options: Array) -> PyTree:
        """Return the initial parameters for `seed`, before any gradient flossing."""
        predictor = self.build_predictor(**traced_options)
        return predictor.init(derive_key(seed, KeyPurpose.PARAMS), self.task.output_bias)
