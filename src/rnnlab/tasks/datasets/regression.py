"""The head and baseline for standardized real targets: squared error, or a Gaussian mixture's likelihood."""

import math
from typing import Annotated

from msgspec import Meta

from rnnlab import heads
from rnnlab.heads import Head

ComponentCount = Annotated[int, Meta(ge=0, le=100)]  # 0 selects squared error.


def make_regression_head(size: int, component_count: int) -> Head:
    """Create the head for `size` real targets."""
    return heads.mixture(size, component_count) if component_count else heads.regression(size)


def compute_regression_baseline(mse: float, size: int, component_count: int) -> float:
    """Convert `mse` to the head's loss: unchanged, or for a mixture the negative log-likelihood at variance 1."""
    if component_count:
        return float(size / 2 * (math.log(2 * math.pi) + mse))
    return float(mse)
