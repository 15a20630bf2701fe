"""The conversion of settings to the arguments of compiled code."""

from dataclasses import fields

import numpy as np

from rnnlab.config.settings import TRAINING_SETTINGS, TrainingConfig
from rnnlab.training.hyperparameters import TRACED_ROLES, Hyperparameters, extract_hyperparameters


def test_hyperparameters_have_a_field_for_each_traced_setting():
    traced_names = {name for name, setting in TRAINING_SETTINGS.items() if setting.role in TRACED_ROLES}
    assert {field.name for field in fields(Hyperparameters)} == {*traced_names, "model_options"}


def test_extraction_gives_int32_counts_and_float_rates():
    hyperparameters = extract_hyperparameters(TrainingConfig(seed=3, lr=1), {"gain": 0.5})
    assert (hyperparameters.seed, hyperparameters.seed.dtype) == (3, np.int32)
    assert (hyperparameters.decay_steps, hyperparameters.decay_steps.dtype) == (0, np.int32)
    assert (hyperparameters.lr, hyperparameters.lr.dtype) == (1, float)
    assert hyperparameters.model_options == {"gain": 0.5}
