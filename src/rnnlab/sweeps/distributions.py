"""The distributions from which random and Optuna searches sample a setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from rnnlab.config.validation import convert_value
from rnnlab.utils.errors import InputError, make_unknown_name_error

# These are keys of a sweep file, and part of the id of an Optuna study.
DistributionKind = Literal["uniform", "log_uniform", "choice"]
DISTRIBUTION_KINDS: tuple[DistributionKind, ...] = ("uniform", "log_uniform", "choice")


@dataclass(frozen=True)
class Distribution:
    """A distribution over the values of one setting.

    Attributes:
        values: The choices, or the lower and upper bound.
        is_integer: Whether samples are rounded to integers.
    """

    kind: DistributionKind
    values: tuple[Any, ...]
    is_integer: bool = False

    @classmethod
    def parse(cls, setting_name: str, table: Mapping[str, object]) -> Self:
        """Parse a one-entry table such as `{"log_uniform": [1e-4, 0.1]}`."""
        if len(table) != 1:
            raise InputError(
                f"{setting_name} must be a value, a list, or a table with exactly one of the keys "
                f"{', '.join(DISTRIBUTION_KINDS)}, got a table with {len(table)} keys."
            )
        ((kind_name, values),) = table.items()
        kind = _parse_kind(setting_name, kind_name)
        if not isinstance(values, list | tuple) or not values:
            raise InputError(
                f"The {kind} distribution of {setting_name} requires a nonempty list, got {values!r}."
            )
        if kind == "choice":
            return cls(kind, tuple(values))

        bounds = [convert_value(f"A bound of {setting_name}", value, float) for value in values]
        lower_limit = 0 if kind == "log_uniform" else -math.inf
        if len(bounds) != 2 or not lower_limit < bounds[0] < bounds[1]:
            constraint = "0 < low < high" if kind == "log_uniform" else "low < high"
            raise InputError(
                f"The {kind} distribution of {setting_name} requires [low, high] with {constraint}, got {values!r}."
            )
        return cls(kind, tuple(bounds))

    def sample_value(self, generator: np.random.Generator) -> Any:
        """Sample one value."""
        if self.kind == "choice":
            return self.values[generator.integers(len(self.values))]
        low, high = self.values
        if self.is_integer:
            # Without this margin, rounding would select each bound half as often as the other integers.
            low -= 0.5
            high += 0.5
        if self.kind == "uniform":
            return self.round_value(generator.uniform(low, high))
        return self.round_value(math.exp(generator.uniform(math.log(low), math.log(high))))

    def round_value(self, value: float) -> float:
        """Round to an integer, or to four significant digits within the bounds.

        Four digits keep tables readable and make run ids the same on every machine.
        """
        if self.is_integer:
            return round(value)
        low, high = self.values
        return min(max(float(f"{value:.4g}"), low), high)


def _parse_kind(setting_name: str, kind_name: str) -> DistributionKind:
    """Accept any case, and spellings such as "log-uniform" and "loguniform"."""
    normalized_name = kind_name.lower().replace("-", "_").replace("logu", "log_u")
    for kind in DISTRIBUTION_KINDS:
        if kind == normalized_name:
            return kind
    raise make_unknown_name_error(f"distribution for {setting_name}", kind_name, DISTRIBUTION_KINDS)
