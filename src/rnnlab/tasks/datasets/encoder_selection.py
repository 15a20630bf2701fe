"""Inference of the input and target encoders of the task `arrays` from dtypes and values."""

from typing import Literal

import numpy as np

from rnnlab.tasks.datasets.encoders import BinaryEncoder, Encoder, LabelEncoder, StandardScaler
from rnnlab.utils.errors import InputError

Objective = Literal["classification", "regression"]

# Integer targets may be quantities if they have both more distinct values and fewer examples of each.
MAX_UNAMBIGUOUS_CLASS_COUNT = 20
MIN_EXAMPLES_PER_CLASS = 5


def fit_input_encoder(
    inputs: np.ndarray, train_mask: np.ndarray, are_tokens: bool | None, source_name: str
) -> Encoder:
    """Fit the encoder of `inputs` `[steps, …]`. By default, scalar integers and strings are tokens."""
    if are_tokens is None:
        are_tokens = inputs.ndim == 1 and inputs.dtype.kind in "iuU"
    if are_tokens:
        if inputs.ndim > 1:
            raise InputError(
                f"In {source_name}, symbols=true requires one token per step, got {inputs.shape[1]} features."
            )
        return LabelEncoder.fit(inputs, "input tokens")
    if inputs.dtype.kind == "U":
        raise InputError(
            f"In {source_name}, string inputs require symbols=true and one token per time step, "
            f"got non-token inputs of dtype {inputs.dtype} and packed shape {list(inputs.shape)}."
        )
    return StandardScaler.fit(inputs[train_mask])


def fit_target_encoder(
    targets: np.ndarray, train_mask: np.ndarray, objective: Objective | None, source_name: str
) -> tuple[Encoder, np.ndarray]:
    """Return the encoder of `targets`, and the targets that it accepts: one-hot rows become class indices."""
    has_integer_dtype = targets.dtype.kind in "iu"
    if targets.dtype.kind == "U" and (objective == "regression" or targets.ndim > 1):
        raise InputError(
            f"In {source_name}, string targets require classification with one label per target, "
            f"got objective={objective!r} and targets of shape {list(targets.shape)}."
        )

    if objective != "regression" and targets.ndim > 1:
        if np.isin(targets, (0, 1)).all():
            is_one_hot = (targets.sum(1) == 1).all()
            if not is_one_hot:
                return BinaryEncoder(targets.shape[1]), targets
            targets = targets.argmax(1)
        elif objective == "classification":
            invalid_value = targets[~np.isin(targets, (0, 1))][0]
            raise InputError(
                f"In {source_name}, objective=classification requires vector targets to contain only 0 and 1, "
                f"got {invalid_value}."
            )

    if objective is None and targets.ndim == 1:
        objective = _infer_scalar_objective(targets, has_integer_dtype, source_name)
    if np.all(targets == targets[0]):
        raise InputError(
            f"In {source_name}, targets must have at least 2 distinct values, "
            f"but all targets are equal to {targets[0].tolist()!r:.60}."
        )
    if objective == "classification":
        return LabelEncoder.fit(targets, "classes"), targets
    return StandardScaler.fit(targets[train_mask]), targets


def _infer_scalar_objective(targets: np.ndarray, has_integer_dtype: bool, source_name: str) -> Objective:
    distinct_values = np.unique(targets)
    max_class_count = max(MAX_UNAMBIGUOUS_CLASS_COUNT, len(targets) / MIN_EXAMPLES_PER_CLASS)
    if has_integer_dtype and len(distinct_values) > max_class_count:
        raise InputError(
            f"In {source_name}, targets has {len(distinct_values):,} distinct integers, which may be classes or "
            "quantities. Set arrays:objective=classification or arrays:objective=regression."
        )
    if targets.dtype.kind != "f":
        return "classification"
    has_two_integer_values = len(distinct_values) == 2 and (distinct_values % 1 == 0).all()
    return "classification" if has_two_integer_values else "regression"
