"""The history of a run: one record for each evaluation on the validation split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rnnlab.tasks import Score
from rnnlab.training import stored_names


@dataclass(frozen=True)
class EvaluationRecord:
    """One evaluation, with training metrics averaged over the updates since the previous one.

    Attributes:
        step: The number of updates before the evaluation. At step 0 the training metrics are NaN.
        train_loss: The mean training loss.
        clipped_fraction: The fraction of updates whose gradient was clipped.
        gradient_norms: The mean gradient norm of each layer, the readout and the embedding, before clipping.
        valid_score: The loss and accuracy on the validation split.
        valid_solved: Whether `valid_score` meets the task's success criterion.
        flow: `[lags]`, the median log10 gradient norm at each probed lag. None if probing is disabled.
    """

    step: int
    train_loss: float
    clipped_fraction: float
    gradient_norms: Mapping[str, float]
    valid_score: Score
    valid_solved: bool
    flow: np.ndarray | None = None

    def to_row(self) -> dict[str, float | np.ndarray]:
        """Return the values by their stored names, in the stored order."""
        row: dict[str, float | np.ndarray] = {stored_names.HISTORY_CLIPPED: self.clipped_fraction}
        for name, norm in self.gradient_norms.items():
            row[stored_names.HISTORY_GRADIENT_NORM_PREFIX + name] = norm
        row[stored_names.HISTORY_TRAIN_LOSS] = self.train_loss
        row[stored_names.HISTORY_STEP] = self.step
        row[stored_names.HISTORY_VALID_LOSS] = self.valid_score.loss
        row[stored_names.HISTORY_VALID_ACCURACY] = self.valid_score.accuracy
        row[stored_names.HISTORY_VALID_SOLVED] = self.valid_solved
        if self.flow is not None:
            row[stored_names.HISTORY_FLOW] = self.flow
        return row

    def to_metrics(self) -> dict[str, float]:
        """Return the scalar metrics by their stored names, for the `metrics` argument of a `callback`."""
        excluded_names = (stored_names.HISTORY_STEP, stored_names.HISTORY_FLOW)
        return {name: float(value) for name, value in self.to_row().items() if name not in excluded_names}


@dataclass
class History:
    """The evaluations of a run in order. The first one precedes training."""

    records: list[EvaluationRecord] = field(default_factory=list)

    def __len__(self) -> int:
        """Return the number of evaluations."""
        return len(self.records)

    @property
    def last_update_count(self) -> int:
        """The update count of the latest evaluation, or -1 if there is none."""
        return self.records[-1].step if self.records else -1

    @property
    def best_index(self) -> int:
        """The index of the best evaluation: trained before untrained, solved before unsolved, then by loss."""
        losses = np.nan_to_num([record.valid_score.loss for record in self.records], nan=np.inf)
        is_unsolved = np.logical_not([record.valid_solved for record in self.records])
        is_untrained = np.arange(len(self.records)) == 0
        return int(np.lexsort((losses, is_unsolved, is_untrained))[0])

    @property
    def first_solved_update(self) -> int | None:
        """The update count of the first evaluation that met the success criterion, if any did."""
        return next((record.step for record in self.records if record.valid_solved), None)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return one array for each stored name, with one row for each evaluation."""
        rows = [record.to_row() for record in self.records]
        if not rows:
            return {}
        return {name: np.asarray([row[name] for row in rows]) for name in rows[0]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`, ignoring arrays with other names."""
        row_count = len(arrays.get(stored_names.HISTORY_STEP, ()))
        return cls([_read_record(arrays, index) for index in range(row_count)])


def _read_record(arrays: Mapping[str, np.ndarray], index: int) -> EvaluationRecord:
    prefix = stored_names.HISTORY_GRADIENT_NORM_PREFIX
    gradient_norms = {}
    for name, values in arrays.items():
        if name.startswith(prefix):
            gradient_norms[name.removeprefix(prefix)] = float(values[index])
    flows = arrays.get(stored_names.HISTORY_FLOW)
    return EvaluationRecord(
        step=int(arrays[stored_names.HISTORY_STEP][index]),
        train_loss=float(arrays[stored_names.HISTORY_TRAIN_LOSS][index]),
        clipped_fraction=float(arrays[stored_names.HISTORY_CLIPPED][index]),
        gradient_norms=gradient_norms,
        valid_score=Score(
            loss=float(arrays[stored_names.HISTORY_VALID_LOSS][index]),
            accuracy=float(arrays[stored_names.HISTORY_VALID_ACCURACY][index]),
        ),
        valid_solved=bool(arrays[stored_names.HISTORY_VALID_SOLVED][index]),
        flow=None if flows is None else flows[index],
    )
