"""The single declaration of every run setting.

The flags of the commands, the keys of a sweep file, the keywords of `rnnlab.train` and their help all derive from the
configuration classes here.
"""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from rnnlab.config.validation import (
    HiddenSize,
    NonNegativeFloat,
    PositiveInt,
    SequenceLength,
    convert_value,
)

T = TypeVar("T")

Seed = Annotated[int, Meta(ge=0, le=2**31 - 2)]
UpdateCount = Annotated[int, Meta(ge=1, le=10**9)]
EngineName = Literal["auto", "scan", "deferred", "fused", "associative"]
ScheduleName = Literal["constant", "inverse", "cosine", "linear", "exponential"]
SearchMethod = Literal["random", "optuna"]
MAX_RUN_COUNT = 50_000

# Arguments of the commands that train several models.
WideningCount = Annotated[int, Meta(ge=0, le=10)]
DEFAULT_MODELS = ("srn", "lstm", "gru")
DEFAULT_WIDENING_COUNT = 2
DEFAULT_INITIAL_LENGTH = 16
DEFAULT_MAX_LENGTH = 1024


class Role(enum.Enum):
    """The way a setting is passed to compiled code, which determines whether a new value triggers a compilation."""

    STATIC = enum.auto()
    """A compile-time constant: each value is compiled separately."""
    TRACED = enum.auto()
    """An argument of the compiled code: all values share one compilation."""
    TRACED_IF_NONZERO = enum.auto()
    """Traced, except that 0 removes the feature from the program and is compiled separately."""
    HOST = enum.auto()
    """Read only by the Python loop around the compiled code."""


def _declare_setting(default: T, role: Role, description: str, *, task_may_override: bool = False) -> T:
    metadata = {"role": role, "description": description, "task_may_override": task_may_override}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class ComponentConfig:
    """The settings from which a run's model, task and optimizer are built."""

    model: str = _declare_setting(
        "lstm",
        Role.STATIC,
        "The model: a name from `rnnlab list`, `name:option=value,…` or `file.py:function`.",
    )
    task: str = _declare_setting(
        "temporal_order",
        Role.STATIC,
        "The task: a name from `rnnlab list`, `name:option=value,…` or `file.py:function`.",
    )
    length: SequenceLength | None = _declare_setting(
        None,
        Role.STATIC,
        "The sequence length in time steps; for text and series, the time steps per update.",
    )
    data: str | None = _declare_setting(
        None, Role.STATIC, "The data file or dataset name, for tasks such as text, music, series and arrays."
    )
    target: str | None = _declare_setting(None, Role.STATIC, "The column to predict, for the series task.")
    hidden: HiddenSize = _declare_setting(
        32, Role.STATIC, "The hidden size of each model that does not set one.", task_may_override=True
    )
    params: PositiveInt | None = _declare_setting(
        None,
        Role.STATIC,
        "A parameter budget, instead of `hidden`: each model gets the hidden size nearest to this count.",
    )
    optimizer: str = _declare_setting(
        "adam",
        Role.STATIC,
        "An optax optimizer, as in `sgd:momentum=0.9`, or a `file.py:function` of the learning rate.",
    )
    test_lengths: tuple[SequenceLength, ...] = _declare_setting(
        (), Role.HOST, "Additional sequence lengths at which to test the trained model."
    )


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The hyperparameters of a run. A resolved run holds one instance, with the task's defaults applied."""

    seed: Seed = _declare_setting(0, Role.TRACED, "The random seed for initialization, data order and noise.")
    steps: UpdateCount = _declare_setting(
        2000,
        Role.HOST,
        "The maximum number of updates. Increase it with the same output directory to resume training.",
        task_may_override=True,
    )
    batch: Annotated[int, Meta(ge=1, le=2**20)] = _declare_setting(
        32, Role.STATIC, "The batch size in sequences.", task_may_override=True
    )
    lr: NonNegativeFloat = _declare_setting(0.01, Role.TRACED, "The learning rate.", task_may_override=True)
    schedule: ScheduleName = _declare_setting(
        "constant",
        Role.STATIC,
        "The learning-rate schedule. `inverse` is lr / (1 + update / decay_steps); "
        "`cosine`, `linear` and `exponential` decay to lr / 100.",
        task_may_override=True,
    )
    decay_steps: UpdateCount | None = _declare_setting(
        None,
        Role.TRACED,
        "The time scale of the schedule in updates; by default 500 for `inverse` and `steps` for the others.",
    )
    warmup: Annotated[int, Meta(ge=0, le=10**9)] = _declare_setting(
        0, Role.TRACED, "The number of updates of linear learning-rate warmup."
    )
    clip: NonNegativeFloat = _declare_setting(
        1.0, Role.TRACED, "The maximum global gradient norm; 0 disables it.", task_may_override=True
    )
    clip_value: NonNegativeFloat = _declare_setting(
        0.0, Role.TRACED_IF_NONZERO, "The maximum absolute value of a gradient element; 0 disables it."
    )
    weight_noise: NonNegativeFloat = _declare_setting(
        0.0,
        Role.TRACED_IF_NONZERO,
        "The standard deviation of Gaussian noise added to the weights at each update.",
        task_may_override=True,
    )
    dropout: Annotated[float, Meta(ge=0, le=0.99)] = _declare_setting(
        0.0, Role.TRACED_IF_NONZERO, "The recurrent dropout rate.", task_may_override=True
    )
    regulariser: NonNegativeFloat = _declare_setting(
        0.0, Role.TRACED_IF_NONZERO, "The coefficient of Pascanu's vanishing-gradient regularizer."
    )
    floss: Annotated[int, Meta(ge=0, le=10**6)] = _declare_setting(
        0, Role.STATIC, "The number of gradient-flossing updates before training."
    )
    window: SequenceLength | None = _declare_setting(
        None, Role.STATIC, "The truncation window of backpropagation in time steps; by default no truncation."
    )
    stride: SequenceLength | None = _declare_setting(
        None, Role.STATIC, "The time steps between the starts of truncation windows; by default `window`."
    )
    stop_early: bool = _declare_setting(
        True,
        Role.HOST,
        "Whether to stop when the validation score meets the success threshold or `patience` is exceeded.",
    )
    patience: Annotated[int, Meta(ge=0)] = _declare_setting(
        0,
        Role.HOST,
        "The number of evaluations without a lower validation loss after which to stop; 0 disables it.",
        task_may_override=True,
    )
    eval_every: UpdateCount = _declare_setting(
        50, Role.HOST, "The number of updates between evaluations.", task_may_override=True
    )
    probe: bool = _declare_setting(True, Role.STATIC, "Whether to measure gradient flow at each evaluation.")
    engine: EngineName = _declare_setting("auto", Role.STATIC, "The engine that executes the time loop.")


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The settings that expand a sweep's other settings into runs."""

    seeds: Annotated[int, Meta(ge=1, le=MAX_RUN_COUNT)] = _declare_setting(
        1, Role.HOST, "The number of seeds for each combination of settings, or a list of seeds."
    )
    trials: PositiveInt = _declare_setting(
        1, Role.HOST, "The number of samples from the settings that are distributions, for each grid point."
    )
    search: SearchMethod = _declare_setting(
        "random", Role.HOST, "The method that samples from distributions."
    )
    search_seed: Annotated[int, Meta(ge=0, le=2**31)] = _declare_setting(
        0, Role.HOST, "The random seed of the search."
    )
    by: tuple[str, ...] = _declare_setting(
        (), Role.HOST, "The swept settings whose values are reported separately instead of tuned."
    )


@dataclass(frozen=True)
class Setting:
    """The declaration of one field of a configuration class.

    Attributes:
        name: The keyword, sweep key and, with hyphens for underscores, command-line flag.
        annotation: The type and bounds that a value is validated against.
        default: The value if neither the user nor the task sets one.
        role: Whether the value is static, traced or read only by the host.
        description: The help text.
        task_may_override: Whether `Task.defaults` may replace `default`.
    """

    name: str
    annotation: Any
    default: Any
    role: Role
    description: str
    task_may_override: bool

    def format_default(self) -> str:
        """Return a sentence that states the default, or "" if the setting is unset by default."""
        if self.task_may_override:
            return f"Default: the task's value, or else {self.default}."
        if self.default in (None, ()):
            return ""
        return f"Default: {self.default}."


def _collect_settings(config_class: type) -> dict[str, Setting]:
    return {
        config_field.name: Setting(
            config_field.name, config_field.type, config_field.default, **config_field.metadata
        )
        for config_field in fields(config_class)
    }


COMPONENT_SETTINGS: Mapping[str, Setting] = _collect_settings(ComponentConfig)
TRAINING_SETTINGS: Mapping[str, Setting] = _collect_settings(TrainingConfig)
SETTINGS: Mapping[str, Setting] = {**COMPONENT_SETTINGS, **TRAINING_SETTINGS}
SEARCH_SETTINGS: Mapping[str, Setting] = _collect_settings(SearchConfig)
# The settings that select the inputs and the size of untrained models, which is all that flow analysis needs.
FLOW_SETTINGS: Mapping[str, Setting] = {
    name: SETTINGS[name] for name in ("task", "length", "data", "target", "hidden", "params")
}


def convert_setting(name: str, value: object) -> Any:
    """Convert `value` to the type of the setting `name`. "none" gives None where a setting may be unset."""
    setting = SETTINGS[name]
    annotation = setting.annotation | None if setting.task_may_override else setting.annotation
    return convert_value(name, value, annotation)
