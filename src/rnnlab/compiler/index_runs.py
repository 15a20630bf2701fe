"""Run-length encoding of an index array, which turns a gather into slices and broadcasts."""

from typing import NamedTuple

import numpy as np


class IndexRun(NamedTuple):
    """`length` indices that count up from `start` or, if `is_repeated`, that all equal `start`."""

    start: int
    length: int
    is_repeated: bool


def find_index_runs(indices: np.ndarray) -> list[IndexRun]:
    """Partition the one-dimensional `indices` into runs, greedily from the left."""
    differences = np.diff(indices)
    # The positions at which a sequence of equal differences ends.
    boundaries = np.append(np.flatnonzero(np.diff(differences)) + 1, len(differences))
    runs = []
    position = 0
    while position < len(indices):
        start = int(indices[position])
        if position < len(differences) and differences[position] in (0, 1):
            last_position = int(boundaries[np.searchsorted(boundaries, position, side="right")])
            run = IndexRun(start, last_position - position + 1, is_repeated=bool(differences[position] == 0))
        else:
            run = IndexRun(start, 1, is_repeated=False)
        runs.append(run)
        position += run.length
    return runs
