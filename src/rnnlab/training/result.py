"""The result of a finished run and the metadata of its execution, with their stored forms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

from rnnlab.tasks import Score
from rnnlab.training import stored_names

# The stored reasons of a diverged run.
EXPLODING_LOSS_REASON = "the loss blew up"
NON_FINITE_REASON = "the loss or its gradient is not finite"

StoredValue = str | int | float | bool | None


class RunStatus(StrEnum):
    """The final status of a run. The values are stored."""

    DONE = "done"
    DIVERGED = "diverged"
    FAILED = "failed"


class StopReason(StrEnum):
    """The criterion that stopped training. The value is stored as the reason of a run whose status is `DONE`."""

    MAX_STEPS = "steps"
    SOLVED = "solved"
    NO_IMPROVEMENT = "no improvement"
    PRUNED = "pruned"
    DIVERGED = "diverged"


class LengthResult(NamedTuple):
    """The test score at one of `test_lengths`, and whether it meets the success criterion."""

    score: Score
    solved: bool | None


@dataclass(frozen=True)
class RunResult:
    """The status and scores of a run. Only a run whose status is `DONE` has the fields after `solved`.

    Attributes:
        status: The final status.
        reason: A `StopReason`, the kind of divergence, or the error message of a failure.
        update_count: The number of updates performed.
        solved: Whether `test_score` meets the success criterion. None if the task has no criterion.
        valid_loss: The validation loss of the best parameters.
        best_step: The update count of the best parameters.
        solved_at: The first update count at which the validation score met the success criterion.
        test_score: The score of the best parameters on the test split.
        length_results: The test result at each of `test_lengths`.
    """

    status: RunStatus
    reason: str
    update_count: int
    solved: bool | None = None
    valid_loss: float | None = None
    best_step: int | None = None
    solved_at: int | None = None
    test_score: Score | None = None
    length_results: Mapping[int, LengthResult] = field(default_factory=dict)

    @classmethod
    def from_failure(cls, message: str) -> Self:
        """Create the result of a run that raised an exception."""
        return cls(RunStatus.FAILED, message, update_count=0)

    @classmethod
    def from_dict(cls, stored_values: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. JSON stores a non-finite loss or accuracy as null, which becomes NaN."""
        valid_loss = None
        if stored_names.RESULT_VALID_LOSS in stored_values:
            valid_loss = _read_float(stored_values[stored_names.RESULT_VALID_LOSS])
        return cls(
            status=RunStatus(stored_values[stored_names.RESULT_STATUS]),
            reason=stored_values[stored_names.RESULT_REASON],
            update_count=stored_values[stored_names.RESULT_UPDATE_COUNT],
            solved=stored_values.get(stored_names.RESULT_SOLVED),
            valid_loss=valid_loss,
            best_step=stored_values.get(stored_names.RESULT_BEST_STEP),
            solved_at=stored_values.get(stored_names.RESULT_SOLVED_AT),
            test_score=_read_score(stored_values) if stored_names.RESULT_TEST_LOSS in stored_values else None,
            length_results=_read_length_results(stored_values),
        )

    def to_dict(self) -> dict[str, StoredValue]:
        """Return the values that a result of this status stores, by their stored names."""
        stored_values: dict[str, StoredValue] = {
            stored_names.RESULT_STATUS: str(self.status),
            stored_names.RESULT_REASON: str(self.reason),
            stored_names.RESULT_UPDATE_COUNT: self.update_count,
        }
        if self.status != RunStatus.FAILED:
            stored_values[stored_names.RESULT_SOLVED] = self.solved
        if self.status == RunStatus.DONE:
            stored_values[stored_names.RESULT_VALID_LOSS] = self.valid_loss
            stored_values[stored_names.RESULT_BEST_STEP] = self.best_step
            stored_values[stored_names.RESULT_SOLVED_AT] = self.solved_at
        if self.test_score is not None:
            stored_values |= _serialize_score(self.test_score)
        for length, length_result in self.length_results.items():
            suffix = f"{stored_names.RESULT_LENGTH_SEPARATOR}{length}"
            stored_values |= _serialize_score(length_result.score, suffix)
            stored_values[stored_names.RESULT_SOLVED + suffix] = length_result.solved
        return stored_values


@dataclass(frozen=True)
class RunMetadata:
    """The properties of a run that are available only after compilation.

    Attributes:
        param_count: The number of trainable scalars, including the readout and the embedding.
        device_kind: JAX's name for the kind of device.
        engine_names: The engines that the update uses, sorted and joined by "+".
    """

    param_count: int
    device_kind: str
    engine_names: str

    def to_dict(self) -> dict[str, StoredValue]:
        """Return the values by their stored names."""
        return {
            stored_names.METADATA_PARAM_COUNT: self.param_count,
            stored_names.METADATA_DEVICE_KIND: self.device_kind,
            stored_names.METADATA_ENGINE_NAMES: self.engine_names,
        }


def _serialize_score(score: Score, suffix: str = "") -> dict[str, float]:
    return {
        stored_names.RESULT_TEST_LOSS + suffix: score.loss,
        stored_names.RESULT_TEST_ACCURACY + suffix: score.accuracy,
    }


def _read_float(value: float | None) -> float:
    return math.nan if value is None else value


def _read_score(stored_values: Mapping[str, Any], suffix: str = "") -> Score:
    return Score(
        loss=_read_float(stored_values[stored_names.RESULT_TEST_LOSS + suffix]),
        accuracy=_read_float(stored_values.get(stored_names.RESULT_TEST_ACCURACY + suffix)),
    )


def _read_length_results(stored_values: Mapping[str, Any]) -> dict[int, LengthResult]:
    length_results = {}
    for key in stored_values:
        name, separator, length = key.partition(stored_names.RESULT_LENGTH_SEPARATOR)
        if separator and name == stored_names.RESULT_TEST_LOSS:
            suffix = separator + length
            solved = stored_values.get(stored_names.RESULT_SOLVED + suffix)
            length_results[int(length)] = LengthResult(_read_score(stored_values, suffix), solved)
    return length_results
