"""Parsing of one sweep point into component settings, training settings and options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rnnlab.config.settings import (
    COMPONENT_SETTINGS,
    SETTINGS,
    TRAINING_SETTINGS,
    ComponentConfig,
    TrainingConfig,
    convert_setting,
)
from rnnlab.tasks import Task
from rnnlab.training.truncation import TruncationConfig
from rnnlab.utils.errors import InputError

# In Python, these settings may be objects instead of strings, so they are not converted.
OBJECT_SETTINGS = ("model", "task", "data", "optimizer")
# Independent of `steps`, so that a resumed run equals one that had the larger `steps` from the start.
DEFAULT_INVERSE_DECAY_STEPS = 500


@dataclass(frozen=True)
class RunRequest:
    """The settings of one run before the defaults of its task are known.

    Attributes:
        components: The component settings. Those in `OBJECT_SETTINGS` may hold Python objects.
        training: The training settings, with the global default for each one that the user did not set.
        explicit_settings: The names of the settings that the user set.
        options: The remaining keys, which are passed to the model and task factories that accept them.
    """

    components: ComponentConfig
    training: TrainingConfig
    explicit_settings: frozenset[str]
    options: Mapping[str, object]

    def build_config(self, task: Task, truncation: TruncationConfig | None) -> TrainingConfig:
        """Complete `training` with the task's defaults, the effective truncation and `decay_steps`."""
        # A task's defaults are not converted to the declared type, because run ids distinguish 1 from 1.0.
        task_defaults = {}
        for name, setting in TRAINING_SETTINGS.items():
            if setting.task_may_override and name in task.defaults and name not in self.explicit_settings:
                task_defaults[name] = task.defaults[name]
        config = replace(self.training, **task_defaults)
        window, stride = (None, None) if truncation is None else truncation
        return replace(config, window=window, stride=stride, decay_steps=_resolve_decay_steps(config))


def parse_request(point: Mapping[str, object]) -> RunRequest:
    """Validate and convert the settings in `point`, in which None means that a key is not set."""
    settings: dict[str, Any] = {}
    options = {}
    for name, value in point.items():
        if value is None:
            continue
        if name not in SETTINGS:
            options[name] = value
        elif name in OBJECT_SETTINGS:
            settings[name] = value
        elif (converted_value := convert_setting(name, value)) is not None:
            settings[name] = converted_value
    component_values = {name: value for name, value in settings.items() if name in COMPONENT_SETTINGS}
    training_values = {name: value for name, value in settings.items() if name in TRAINING_SETTINGS}
    return RunRequest(
        components=ComponentConfig(**component_values),
        training=TrainingConfig(**training_values),
        explicit_settings=frozenset(settings),
        options=options,
    )


def _resolve_decay_steps(config: TrainingConfig) -> int | None:
    if config.schedule == "constant":
        if config.decay_steps is not None:
            raise InputError(
                f"decay_steps ({config.decay_steps}) would have no effect with schedule='constant'. "
                "Choose another schedule, or remove decay_steps."
            )
        return None
    if config.decay_steps is not None:
        return config.decay_steps
    return DEFAULT_INVERSE_DECAY_STEPS if config.schedule == "inverse" else config.steps
