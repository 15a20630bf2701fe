"""The task `arrays`: classification and regression on user-supplied sequences."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from rnnlab import heads
from rnnlab.config.validation import validate_arguments
from rnnlab.heads import Head
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.codec import KIND_KEY, ModelRunner, PredictionColumns
from rnnlab.tasks.datasets.baselines import Baseline, compute_binary_baseline, compute_class_baseline
from rnnlab.tasks.datasets.encoder_selection import Objective, fit_input_encoder, fit_target_encoder
from rnnlab.tasks.datasets.encoders import (
    BinaryEncoder,
    Encoder,
    LabelEncoder,
    StandardScaler,
    make_encoded_zeros,
    parse_encoder,
)
from rnnlab.tasks.datasets.fingerprint import compute_fingerprint
from rnnlab.tasks.datasets.packing import pack_inputs, pack_targets, read_input_sequences
from rnnlab.tasks.datasets.regression import ComponentCount, compute_regression_baseline, make_regression_head
from rnnlab.tasks.datasets.tabulation import tabulate_predictions
from rnnlab.tasks.readers.npz import ArrayCollection, read_arrays
from rnnlab.tasks.sources import BucketedDataset, MissingDataSource, PackedSequences
from rnnlab.tasks.sources.splits import SPLIT_NAMES, SplitIndices, make_random_splits, make_time_step_mask
from rnnlab.tasks.task import Encoding, TargetAt, Task
from rnnlab.utils.errors import InputError, make_unknown_name_error
from rnnlab.utils.formatting import format_count

DEFAULT_SETTINGS = {"hidden": 32, "batch": 32, "steps": 2000, "lr": 0.003}

# Keys of encoding.json.
INPUT_ENCODER_KEY = "inputs"
TARGET_ENCODER_KEY = "targets"
TARGET_AT_KEY = "target_at"
COMPONENT_COUNT_KEY = "mixture"
MAX_LENGTH_KEY = "longest"


@validate_arguments
def arrays(
    data: object = None,
    *,
    objective: Objective | None = None,
    target_at: TargetAt | None = None,
    symbols: bool | None = None,
    mixture: ComponentCount = 0,
) -> Task:
    """Classify sequences from arrays or regress on them, with one target per sequence or per step.

    The first axis of each array indexes the N sequences, and T is their padded length:

    - `inputs`: `[N, T, features]` or `[N, T]`. Numeric inputs are standardized.
    - `targets`: `[N]` or `[N, size]` for one target per sequence; `[N, T]` or `[N, T, size]` for one per step.
      NaN targets are excluded from the loss, and regression targets are standardized.
    - `lengths`, optional: `[N]` integers. Later steps are padding.
    - `split`, optional: `[N]` of "train", "valid" or "test". The default is a fixed random 80/10/10 split.

    Args:
        data: An .npz file or a dict with these arrays, or a tuple of them in this order. In Python, `inputs`
            and `targets` may also be lists of arrays that differ in length.
        objective: "classification" or "regression". By default, integers, strings, booleans, binary vectors
            and floats with two integer values are classified, and other floats are regressed.
        target_at: "end" or "steps". By default it is inferred from the shape of `targets`.
        symbols: Whether the inputs are tokens. By default, `[N, T]` integers and strings are.
        mixture: The number of Gaussian components to predict, which implies regression. 0 selects MSE.

    Returns:
        The task. Its baseline predicts the training split's class frequencies or mean.

    Raises:
        InputError: If an option is invalid, or the data is missing, malformed, ambiguous or over 1,000 MB.

    Examples:
        >>> import numpy as np
        >>> import rnnlab as rl
        >>> inputs = np.random.default_rng(0).normal(size=(40, 6, 2))
        >>> labels = np.where(inputs.sum((1, 2)) > 0, "up", "down")
        >>> task = rl.tasks.arrays((inputs, labels))
        >>> task.target_at, task.head.size, task.baseline_name
        ('end', 2, 'class frequencies')
    """
    if data is None:
        raise InputError(
            "The task arrays requires data, got None. Pass an .npz file of inputs and targets with --data."
        )
    collection = read_arrays(
        data, "arrays", required_names=["inputs", "targets"], optional_names=["lengths", "split"]
    )
    source_name = collection.source_name
    inputs, lengths = pack_inputs(collection)
    targets, target_at = pack_targets(collection, lengths, target_at)
    splits = _read_splits(collection, len(lengths))

    # Each split mask indexes the non-NaN targets.
    loss_mask = _find_scored_targets(targets)
    targets_per_sequence = lengths if target_at == "steps" else np.ones_like(lengths)
    split_masks = {
        name: make_time_step_mask(splits[name], targets_per_sequence)[loss_mask] for name in SPLIT_NAMES
    }
    for name, split_mask in split_masks.items():
        if not split_mask.any():
            raise InputError(f"In {source_name}, every target of the {name} split is NaN.")

    if mixture:
        objective = "regression"
    target_encoder, scored_targets = fit_target_encoder(
        targets[loss_mask], split_masks["train"], objective, source_name
    )
    input_encoder = fit_input_encoder(
        inputs, make_time_step_mask(splits["train"], lengths), symbols, source_name
    )
    codec = ArraysCodec(input_encoder, target_encoder, target_at, mixture, int(lengths.max()))

    inputs = input_encoder.encode(inputs, "inputs")
    scored_targets = target_encoder.encode(scored_targets, "targets")
    targets = np.zeros((len(loss_mask), *scored_targets.shape[1:]), scored_targets.dtype)
    targets[loss_mask] = scored_targets
    baseline = _compute_baseline(
        codec, scored_targets[split_masks["train"]], scored_targets[split_masks["test"]]
    )
    source = BucketedDataset.from_sequences(
        PackedSequences(inputs, targets, lengths, None if loss_mask.all() else loss_mask),
        splits,
        has_time_step_targets=target_at == "steps",
        output_size=max(inputs[0].size, target_encoder.size),
    )
    split_indices = [splits[name] for name in SPLIT_NAMES]
    return replace(
        codec.restore_task(),
        sample=source,
        baseline=baseline.loss,
        baseline_name="mean" if isinstance(target_encoder, StandardScaler) else "class frequencies",
        output_bias=baseline.output_bias,
        defaults=DEFAULT_SETTINGS,
        fingerprint=compute_fingerprint(inputs, targets, lengths, loss_mask, *split_indices, codec.to_json()),
        about=_describe_task(codec, len(lengths)),
    )


@dataclass(frozen=True)
class ArraysCodec:
    """The codec of the task `arrays`.

    Attributes:
        input_encoder: Converts each input step.
        target_encoder: Converts each target, and determines the head.
        target_at: Whether there is one target per sequence or per step.
        component_count: The number of mixture components; 0 for squared error.
        max_length: The length of the longest sequence in the data.
    """

    KIND: ClassVar[str] = "arrays"

    input_encoder: Encoder
    target_encoder: Encoder
    target_at: TargetAt
    component_count: int
    max_length: int

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        return cls(
            input_encoder=parse_encoder(encoding[INPUT_ENCODER_KEY]),
            target_encoder=parse_encoder(encoding[TARGET_ENCODER_KEY]),
            target_at=encoding[TARGET_AT_KEY],
            component_count=encoding[COMPONENT_COUNT_KEY],
            max_length=encoding[MAX_LENGTH_KEY],
        )

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {
            KIND_KEY: self.KIND,
            INPUT_ENCODER_KEY: self.input_encoder.to_json(),
            TARGET_ENCODER_KEY: self.target_encoder.to_json(),
            TARGET_AT_KEY: self.target_at,
            COMPONENT_COUNT_KEY: self.component_count,
            MAX_LENGTH_KEY: self.max_length,
        }

    def restore_task(self) -> Task:
        """Return the task without its data."""
        inputs = make_encoded_zeros(self.input_encoder, (1, 1))
        targets = make_encoded_zeros(self.target_encoder, (1, 1) if self.target_at == "steps" else (1,))
        return Task(
            MissingDataSource(Batch(inputs, targets)),
            self._make_head(),
            baseline=np.nan,
            target_at=self.target_at,
            symbols=self.input_encoder.size if isinstance(self.input_encoder, LabelEncoder) else None,
            horizon=self.max_length,
            encoding=self.to_json(),
        )

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Predict from `inputs` and optional `lengths`, in the labels or units of the training targets."""
        inputs, lengths = read_input_sequences(data)
        predictions = runner.predict(self.input_encoder.encode(inputs, "inputs"), lengths)
        decoded_predictions = predictions._replace(values=self.target_encoder.decode(predictions.values))
        return tabulate_predictions(decoded_predictions, lengths, self.target_at)

    def _make_head(self) -> Head:
        size = self.target_encoder.size
        if isinstance(self.target_encoder, LabelEncoder):
            return heads.categorical(size)
        if isinstance(self.target_encoder, BinaryEncoder):
            return heads.bernoulli(size)
        return make_regression_head(size, self.component_count)


def _read_splits(collection: ArrayCollection, sequence_count: int) -> SplitIndices:
    source_name = collection.source_name
    if sequence_count < len(SPLIT_NAMES):
        raise InputError(
            f"{source_name} has {sequence_count} sequences; splitting requires at least {len(SPLIT_NAMES)}."
        )
    if "split" not in collection:
        return make_random_splits(sequence_count)

    split_assignments = collection.get_array("split").astype(str)
    if split_assignments.shape != (sequence_count,):
        raise InputError(
            f'In {source_name}, split must contain "train", "valid" or "test" for each of the {sequence_count} '
            f"sequences, got the shape {list(split_assignments.shape)}."
        )
    for name in np.unique(split_assignments).tolist():
        if name not in SPLIT_NAMES:
            raise make_unknown_name_error("split", name, SPLIT_NAMES)
    for name in SPLIT_NAMES:
        if name not in split_assignments:
            raise InputError(f'In {source_name}, split assigns no sequence to "{name}".')
    return {name: np.flatnonzero(split_assignments == name) for name in SPLIT_NAMES}


def _find_scored_targets(targets: np.ndarray) -> np.ndarray:
    """Return a mask `[N]` of the targets that have no NaN component."""
    if targets.dtype.kind != "f":
        return np.ones(len(targets), bool)
    return ~np.isnan(targets).reshape(len(targets), -1).any(1)


def _compute_baseline(codec: ArraysCodec, train_targets: np.ndarray, test_targets: np.ndarray) -> Baseline:
    encoder = codec.target_encoder
    if isinstance(encoder, LabelEncoder):
        return compute_class_baseline(train_targets, test_targets, encoder.size)
    if isinstance(encoder, BinaryEncoder):
        return compute_binary_baseline(train_targets, test_targets)
    mse = np.square(test_targets).mean(dtype=float)  # The standardized training mean is 0.
    return Baseline(compute_regression_baseline(mse, encoder.size, codec.component_count), 0.0)


def _describe_task(codec: ArraysCodec, sequence_count: int) -> str:
    position = "at the end" if codec.target_at == "end" else "at every step"
    return (
        f"Predicting {_describe_values(codec.target_encoder, 'classes')} {position} of {sequence_count:,} "
        f"sequences. Each input step is {_describe_values(codec.input_encoder, 'tokens')}."
    )


def _describe_values(encoder: Encoder, label_noun: str) -> str:
    if isinstance(encoder, LabelEncoder):
        return f"one of {encoder.size:,} {label_noun}"
    return format_count(encoder.size, "binary label" if isinstance(encoder, BinaryEncoder) else "real value")
