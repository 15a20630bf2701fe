"""`Task`, the definition of a learning problem, and `Score`, the result of evaluating a model on one."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from rnnlab.heads import Head
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.sources import MissingDataSource, Sampler, Source, SyntheticSource
from rnnlab.utils.pytrees import make_abstract_key

TargetAt = Literal["end", "steps"]
Encoding = Mapping[str, Any]  # JSON values, stored as encoding.json

ACCURACY_THRESHOLD = 0.99


class Score(NamedTuple):
    """The mean loss and accuracy of a model on one split. `Task.solved` takes one.

    Attributes:
        loss: The mean loss over the targets that `Batch.scored` selects, in the unit of the task's head.
        accuracy: The fraction of correct predictions among the targets that `Batch.judged` selects, or NaN
            if the head does not define correctness.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.parity().is_solved(rl.tasks.Score(loss=0.01, accuracy=0.995))
        True
    """

    loss: float
    accuracy: float


def meets_accuracy_threshold(score: Score) -> bool:
    """Return whether `score.accuracy` exceeds `ACCURACY_THRESHOLD`."""
    return score.accuracy > ACCURACY_THRESHOLD


def has_perfect_accuracy(score: Score) -> bool:
    """Return whether every prediction is correct."""
    return score.accuracy >= 1


@dataclass(frozen=True, eq=False)
class Task:
    """A learning problem: a source of batches, a head that scores outputs, and a baseline loss.

    The constructor does not validate its arguments. `rnnlab.tasks.check` does, before every run.

    Attributes:
        sample: A traceable function `(key, batch_size) -> Batch`, or the `Source` of a finite dataset.
        head: The loss function and the interpretation of the model's outputs.
        baseline: The test loss of the best memoryless predictor.
        target_at: `"end"` for one target per sequence, or `"steps"` for one per time step.
        solved: The success criterion, a predicate on a `Score`, or None if the task has none.
        symbols: The vocabulary size if the inputs are integer tokens, otherwise None.
        horizon: The longest dependency in time steps, if known. It sets the chrono initialization of gates.
        feedback: For generation, a function `(targets [T, B, ...], inputs) -> inputs` that computes the
            input of each next time step.
        output_bias: The initial bias of the readout layer, a scalar or `[head.size]`.
        baseline_name: The name of the baseline predictor in tables.
        bits: A unit such as `"character"`. If set, the loss is also reported in bits per that unit.
        defaults: Default training settings by name, such as `{"hidden": 16, "lr": 0.01}`.
        fingerprint: A digest of the dataset, which is part of the run id.
        encoding: JSON values that convert raw data to inputs and back, such as a vocabulary or a scale.
        about: A description of the inferred data format, or an empty string if nothing was inferred.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> def sample_batch(key, batch_size):
        ...     inputs = jax.random.normal(key, (20, batch_size, 1))
        ...     return rl.Batch(inputs, targets=inputs[0])
        >>> rl.Task(sample_batch, rl.heads.regression(), baseline=1.0, horizon=20)
        Task(output_size=1, target_at='end', horizon=20, baseline=1 MSE)
    """

    sample: Sampler | Source
    head: Head
    baseline: float
    target_at: TargetAt = "end"
    solved: Callable[[Score], bool] | None = None
    symbols: int | None = None
    horizon: int | None = None
    feedback: Callable[[Array, Array], Array] | None = None
    output_bias: ArrayLike = 0.0
    baseline_name: str = "constant guess"
    bits: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    encoding: Encoding = field(default_factory=dict)
    about: str = ""

    def __repr__(self) -> str:
        """Return a one-line summary, without tracing `sample` or reading data."""
        if not isinstance(self.head, Head) or not isinstance(self.baseline, numbers.Real):
            return f"Task(head={self.head!r}, baseline={self.baseline!r})"  # `check` rejects this task
        descriptions = [f"output_size={self.head.size}", f"target_at={self.target_at!r}"]
        if self.symbols is not None:
            descriptions.append(f"symbols={self.symbols}")
        if self.horizon is not None:
            descriptions.append(f"horizon={self.horizon}")
        descriptions.append(f"baseline={self.baseline:.4g} {self.head.unit}")
        return f"Task({', '.join(descriptions)})"

    @property
    def source(self) -> Source:
        """The source of batches. `source.split("valid")` and `source.split("test")` yield held-out ones."""
        if callable(self.sample):
            return SyntheticSource(self.sample)
        return self.sample

    def is_solved(self, score: Score) -> bool | None:
        """Apply the success criterion `solved` to a score.

        Args:
            score: The loss and accuracy of a model on one split.

        Returns:
            Whether `score` meets the criterion, or None if the task has no criterion.

        Examples:
            >>> import rnnlab as rl
            >>> rl.tasks.adding().is_solved(rl.tasks.Score(loss=0.1, accuracy=float("nan")))
            False
        """
        if self.solved is None:
            return None
        return bool(self.solved(score))

    def infer_batch_shapes(self, batch_size: int = 1) -> Batch:
        """Infer the shapes and dtypes of the longest training batch, without computing it.

        Args:
            batch_size: The number of sequences `B`. A task that was restored without its data ignores it.

        Returns:
            A `Batch` whose leaves are `jax.ShapeDtypeStruct`s.

        Examples:
            >>> import rnnlab as rl
            >>> rl.tasks.adding(length=50).infer_batch_shapes(8)
            Batch(inputs=float32[50, 8, 2], targets=float32[8, 1], cues=bool[50, 8])
        """
        source = self.source
        if isinstance(source, MissingDataSource):
            return jax.eval_shape(lambda: source.template)

        def sample_longest_batch(source: Source, key: Array, update_index: Array) -> Batch:
            return source.sample_batch(key, update_index, batch_size, source.bucket_count - 1)

        return jax.eval_shape(sample_longest_batch, source, make_abstract_key(), 0)
