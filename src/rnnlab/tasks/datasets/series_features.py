"""The input features and targets of the task `series`.

The target is the change from the last value, so an output of 0 is the baseline, and a trend does not move the
target out of its training range. For C columns, the inputs are C levels, C changes, and a missing-value
indicator for each column that has missing values in the training split. A level is 0 unless its column is
stationary.
"""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

# A column is stationary if it passes both tests.
MIN_MEAN_REVERSION = 20  # n (1 - autocorrelation), which about 1% of random walks exceed.
MAX_MEAN_DRIFT = 0.5  # In standard deviations, from the first third of the training split to the last.


@dataclass(frozen=True)
class SeriesScaler:
    """Statistics of the training split, with one element per column. Column 0 is the target.

    Attributes:
        mean: The mean of the values.
        std: The standard deviation of the values.
        min_level: The lower bound to which levels are clipped; the mean if the column is not stationary.
        max_level: The upper bound to which levels are clipped; the mean if the column is not stationary.
        rms_change: The root mean square of the changes between consecutive values.
        has_missing_values: Whether the column has a missing-value indicator.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    min_level: tuple[float, ...]
    max_level: tuple[float, ...]
    rms_change: tuple[float, ...]
    has_missing_values: tuple[bool, ...]

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Create the scaler of `values` `[rows, columns]`, in which no column may be constant."""
        mean = np.nanmean(values, 0)
        std = np.nanstd(values, 0)
        rms_change = np.sqrt(np.nanmean(np.square(_compute_changes(values)), 0))

        # The level of a random walk or a trend only encodes time, and using it gives a loss above the baseline.
        mean_reversion = np.isfinite(values).sum(0) * (rms_change / std) ** 2 / 2
        first_third, _, last_third = np.array_split(np.nan_to_num(values - mean), 3)
        mean_drift = np.abs(last_third.mean(0) - first_third.mean(0))
        is_stationary = (mean_reversion > MIN_MEAN_REVERSION) & (mean_drift < MAX_MEAN_DRIFT * std)
        return cls(
            mean=tuple(mean.tolist()),
            std=tuple(std.tolist()),
            min_level=tuple(np.where(is_stationary, np.nanmin(values, 0), mean).tolist()),
            max_level=tuple(np.where(is_stationary, np.nanmax(values, 0), mean).tolist()),
            rms_change=tuple(rms_change.tolist()),
            has_missing_values=tuple(np.isnan(values).any(0).tolist()),
        )

    @property
    def input_size(self) -> int:
        """The number of input features per step."""
        return 2 * len(self.mean) + sum(self.has_missing_values)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs `[rows, input_size]` and the target's scaled changes `[rows, 1]`, NaN if unknown."""
        clipped_values = forward_fill(values).clip(self.min_level, self.max_level)
        levels = (clipped_values - np.array(self.mean)) / np.array(self.std)
        changes = _compute_changes(values) / np.array(self.rms_change)
        missing_indicators = np.isnan(values[:, np.array(self.has_missing_values)])
        features = [np.nan_to_num(levels), np.nan_to_num(changes), missing_indicators]
        return np.concatenate(features, axis=1, dtype=np.float32), changes[:, :1].astype(np.float32)

    def compute_next_inputs(self, target_changes: Array, inputs: Array) -> Array:
        """Apply scaled `target_changes` to `inputs`. The covariates, whose future is unknown, stay constant."""
        column_count = len(self.mean)
        mean = self.mean[0]
        std = self.std[0]
        target_level = inputs[..., :1] + target_changes * (self.rms_change[0] / std)
        target_level = target_level.clip((self.min_level[0] - mean) / std, (self.max_level[0] - mean) / std)
        changes_and_indicators = jnp.zeros_like(inputs[..., column_count + 1 :])
        covariate_levels = inputs[..., 1:column_count]
        return jnp.concatenate([target_level, covariate_levels, target_changes, changes_and_indicators], -1)


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Replace each NaN in `values` `[rows, columns]` with the column's last value above it, if there is one."""
    row_indices = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(row_indices), axis=0)


def _compute_changes(values: np.ndarray) -> np.ndarray:
    """Subtract from each value the column's last non-NaN value above it."""
    previous_values = np.vstack([np.full(values.shape[1], np.nan), forward_fill(values)[:-1]])
    return values - previous_values
