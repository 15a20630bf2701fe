"""The identity of a run: the settings, options and fingerprints that determine its parameters at each update.

The run id is a digest of the identity, and run.json stores both. Every string constant here is part of format 1:
changing one gives existing runs new ids, so that they can no longer be resumed.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.config.settings import TrainingConfig

ComponentKind = Literal["model", "task", "optimizer"]
Identity = dict[str, Any]  # JSON values

DIGEST_LENGTH = 12  # hexadecimal digits

MODEL_KEY: ComponentKind = "model"
TASK_KEY: ComponentKind = "task"
OPTIMIZER_KEY: ComponentKind = "optimizer"
DATA_KEY = "data"
TASK_CODE_KEY = "task code"
OPTIMIZER_CODE_KEY = "optimizer code"
MODEL_CODE_KEY = "model code"
STEPS_KEY = "steps"

# The fields of `TrainingConfig` that run.json stores, in the order of the columns of results.csv.
STORED_SETTINGS = (
    "seed",
    "steps",
    "batch",
    "lr",
    "schedule",
    "decay_steps",
    "warmup",
    "clip",
    "clip_value",
    "weight_noise",
    "dropout",
    "regulariser",
    "floss",
    "window",
    "stride",
    "stop_early",
    "patience",
    "eval_every",
    "probe",
    "engine",
)
# A run with more steps is the same run, resumed.
IDENTITY_SETTINGS = tuple(name for name in STORED_SETTINGS if name != STEPS_KEY)


@dataclass(frozen=True)
class Fingerprints:
    """The entries of an identity that are neither settings nor options.

    Attributes:
        data: `Task.fingerprint`, a hash of the data's content.
        task_code: The hash of a custom task's jaxpr. None for a built-in task.
        optimizer_code: The hash of a custom optimizer's jaxpr. None for a built-in optimizer.
        model_code: The hash of a custom model's jaxpr. None for a built-in model.
        steps: `steps` as a string, where a sweep varies it and each value is therefore a separate run.
    """

    data: str = ""
    task_code: str | None = None
    optimizer_code: str | None = None
    model_code: str | None = None
    steps: str | None = None

    def to_dict(self) -> dict[str, str]:
        """Return the fingerprints that are set, by their identity keys."""
        optional_values = {
            TASK_CODE_KEY: self.task_code,
            OPTIMIZER_CODE_KEY: self.optimizer_code,
            MODEL_CODE_KEY: self.model_code,
            STEPS_KEY: self.steps,
        }
        non_null_values = {key: value for key, value in optional_values.items() if value is not None}
        return {DATA_KEY: self.data, **non_null_values}


def build_identity(
    config: TrainingConfig, specs: Mapping[ComponentKind, FactorySpec], fingerprints: Fingerprints
) -> Identity:
    """Build the identity of a run, with the values that it has after a round trip through JSON."""
    identity: Identity = {}
    for kind, spec in specs.items():
        identity[kind] = spec.name.rpartition(":")[2]  # the function name of `file.py:function`
    for name in IDENTITY_SETTINGS:
        identity[name] = getattr(config, name)
    for kind, spec in specs.items():
        for name, value in spec.option_items:
            identity[format_option_key(kind, name)] = value
    identity |= fingerprints.to_dict()
    return json.loads(json.dumps(identity, default=str))


def format_option_key(kind: ComponentKind, option_name: str) -> str:
    """Return the identity key of an option of the model, the task or the optimizer."""
    return f"{kind} {option_name}"


def compute_digest(value: object) -> str:
    """Return a short hash of the JSON form of `value`, independent of the order of dict keys."""
    json_text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(json_text.encode()).hexdigest()[:DIGEST_LENGTH]
