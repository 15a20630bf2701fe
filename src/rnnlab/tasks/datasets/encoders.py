"""Encoders that convert raw labels and numbers to model inputs or targets, and back.

`encode` takes one element or one row per time step or sequence. Its `name` is used in error messages.
"""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.tasks.task import Encoding
from rnnlab.utils.errors import InputError

MAX_LABEL_COUNT = 200_000

# Keys of encoding.json.
LABELS_KEY = "labels"
BINARY_SIZE_KEY = "flags"
MEAN_KEY = "mean"
SCALE_KEY = "scale"


@dataclass(frozen=True)
class LabelEncoder:
    """Maps each distinct value to its index in the sorted `labels`."""

    labels: tuple[str | float, ...]

    @classmethod
    def fit(cls, values: np.ndarray, name: str) -> Self:
        """Create the encoder of the distinct `values`."""
        labels = np.unique(values)
        if len(labels) > MAX_LABEL_COUNT:
            raise InputError(
                f"The number of distinct {name} must be at most {MAX_LABEL_COUNT:,}, got {len(labels):,}."
            )
        return cls(tuple(labels.tolist()))

    @property
    def size(self) -> int:
        """The number of labels."""
        return len(self.labels)

    def to_json(self) -> Encoding:
        """Return the encoder's entry in encoding.json."""
        return {LABELS_KEY: list(self.labels)}

    def encode(self, values: np.ndarray, name: str) -> np.ndarray:
        """Convert `[N]` labels to `[N]` indices."""
        labels = np.array(self.labels)
        if values.ndim > 1 or _is_string_array(values) != _is_string_array(labels):
            raise InputError(
                f"{name} must be single tokens such as {self.labels[0]!r}, as in the training data; "
                f"got {values.dtype} of shape {list(values.shape)}."
            )
        indices = np.searchsorted(labels, values).clip(max=len(labels) - 1).astype(np.int32)
        is_unknown = labels[indices] != values
        if is_unknown.any():
            unknown_label = values[is_unknown][0].item()
            raise InputError(
                f"{name} contains {unknown_label!r}, which is not in the model's vocabulary of {self.size:,} values."
            )
        return indices

    def decode(self, indices: np.ndarray) -> np.ndarray:
        """Convert `[N]` indices to `[N]` labels."""
        return np.array(self.labels)[indices]


@dataclass(frozen=True)
class BinaryEncoder:
    """Identity encoder for `size` binary columns, the targets of multi-label classification."""

    size: int

    def to_json(self) -> Encoding:
        """Return the encoder's entry in encoding.json."""
        return {BINARY_SIZE_KEY: self.size}

    def encode(self, values: np.ndarray, name: str) -> np.ndarray:
        """Convert `[N, size]` values to float32."""
        return _reshape_to_matrix(values, self.size, name).astype(np.float32, order="C")

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Convert `[N, size]` predictions to integers."""
        return predictions.astype(int)


@dataclass(frozen=True)
class StandardScaler:
    """Standardizes each column as `(x - mean) / scale`."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Create the scaler of `values` `[N]` or `[N, size]`. A constant column has the scale 1."""
        means = []
        scales = []
        # One column at a time, to bound the size of the float64 copies.
        for column in values.reshape(len(values), -1).T:
            means.append(float(column.mean(dtype=float)))
            # The standard deviation of a constant column may be a nonzero rounding error.
            is_varying = column.max() > column.min()
            scales.append(float(column.std(dtype=float)) if is_varying else 1.0)
        return cls(tuple(means), tuple(scales))

    @property
    def size(self) -> int:
        """The number of columns."""
        return len(self.mean)

    def to_json(self) -> Encoding:
        """Return the encoder's entry in encoding.json."""
        return {MEAN_KEY: list(self.mean), SCALE_KEY: list(self.scale)}

    def encode(self, values: np.ndarray, name: str) -> np.ndarray:
        """Standardize `[N]` or `[N, size]` values in float64, and return `[N, size]` in float32."""
        matrix = _reshape_to_matrix(values, self.size, name)
        standardized_values = np.empty(matrix.shape, np.float32)
        for index in range(self.size):
            standardized_values[:, index] = (matrix[:, index].astype(float) - self.mean[index]) / self.scale[
                index
            ]
        return standardized_values

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Convert `[N, size]` standardized values to the original units."""
        return predictions * np.array(self.scale) + np.array(self.mean)


Encoder = LabelEncoder | BinaryEncoder | StandardScaler


def parse_encoder(encoding: Encoding) -> Encoder:
    """Create an encoder from the result of its `to_json`."""
    if LABELS_KEY in encoding:
        return LabelEncoder(tuple(encoding[LABELS_KEY]))
    if BINARY_SIZE_KEY in encoding:
        return BinaryEncoder(encoding[BINARY_SIZE_KEY])
    return StandardScaler(tuple(encoding[MEAN_KEY]), tuple(encoding[SCALE_KEY]))


def make_encoded_zeros(encoder: Encoder, leading_shape: tuple[int, ...]) -> Array:
    """Return zeros with the dtype and trailing axes of the encoder's output."""
    if isinstance(encoder, LabelEncoder):
        return jnp.zeros(leading_shape, jnp.int32)
    return jnp.zeros((*leading_shape, encoder.size), jnp.float32)


def _is_string_array(values: np.ndarray) -> bool:
    return values.dtype.kind == "U"


def _reshape_to_matrix(values: np.ndarray, column_count: int, name: str) -> np.ndarray:
    matrix = values.reshape(len(values), -1)
    if matrix.shape[1] != column_count or _is_string_array(matrix):
        raise InputError(
            f"{name} must have {column_count} numeric features, as in the training data; "
            f"got {matrix.shape[1]} of dtype {matrix.dtype}."
        )
    return matrix
