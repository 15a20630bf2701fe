"""Traced hyperparameters. Runs that differ only in these values share one compiled executable."""

from collections.abc import Mapping

import jax
import numpy as np
from flax import struct
from jax import Array

from rnnlab.config.settings import TRAINING_SETTINGS, Role, TrainingConfig
from rnnlab.utils.pytrees import PyTree

TRACED_ROLES = (Role.TRACED, Role.TRACED_IF_NONZERO)


class Hyperparameters(struct.PyTreeNode):
    """A scalar for each field of `TrainingConfig` with a traced role, and for each traced model option."""

    clip: Array
    clip_value: Array
    decay_steps: Array
    dropout: Array
    lr: Array
    model_options: dict[str, Array]
    regulariser: Array
    seed: Array
    warmup: Array
    weight_noise: Array


def extract_hyperparameters(config: TrainingConfig, model_options: Mapping[str, float]) -> Hyperparameters:
    """Convert the traced settings of `config` and `model_options` to NumPy scalars. None becomes 0."""
    scalars: dict[str, PyTree] = {}
    for name, setting in TRAINING_SETTINGS.items():
        if setting.role in TRACED_ROLES:
            value = getattr(config, name)
            # The dtype follows the declaration, because a task's default may be an int where a float is declared.
            dtype = float if isinstance(setting.default, float) else np.int32
            scalars[name] = np.asarray(0 if value is None else value, dtype)
    option_scalars = jax.tree.map(np.asarray, dict(model_options))
    return Hyperparameters(model_options=option_scalars, **scalars)
