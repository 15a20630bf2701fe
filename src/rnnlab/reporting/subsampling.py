"""Evenly spaced subsampling, which bounds the number of points, curves and panels in a figure."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")

MAX_POINT_COUNT = 1000  # This exceeds the width of a panel in pixels.


def subsample_indices(count: int, max_count: int = MAX_POINT_COUNT) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices from 0 to `count - 1` inclusive."""
    positions = np.linspace(0, count - 1, min(count, max_count))
    return np.unique(positions.round().astype(int))


def subsample_items(items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced items, from the first to the last."""
    return [items[index] for index in subsample_indices(len(items), max_count)]
