"""The task `images`: sequential and permuted image classification."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import SequenceLength, validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.codec import KIND_KEY, ModelRunner, PredictionColumns
from rnnlab.tasks.datasets.baselines import compute_class_baseline
from rnnlab.tasks.datasets.encoders import Encoder, LabelEncoder, parse_encoder
from rnnlab.tasks.datasets.fingerprint import compute_fingerprint
from rnnlab.tasks.datasets.packing import wrap_unnamed_inputs
from rnnlab.tasks.datasets.tabulation import tabulate_predictions
from rnnlab.tasks.readers.npz import ArrayCollection, read_arrays
from rnnlab.tasks.sources import BucketedDataset, MissingDataSource, PackedSequences
from rnnlab.tasks.sources.bucketed import MAX_VALIDATION_SEQUENCES
from rnnlab.tasks.sources.splits import make_contiguous_splits
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import InputError

DEFAULT_SETTINGS = {"hidden": 64, "batch": 32, "steps": 5000, "lr": 0.003, "schedule": "inverse"}
POOLING_CHUNK_SIZE = 4096  # In images.
PREDICTION_CHUNK_SIZE = 2048  # In images.
ESTIMATED_OUTPUT_SIZE = 64  # Elements per time step, which bounds the size of a held-out batch.

# Keys of encoding.json.
IMAGE_SHAPE_KEY = "shape"
SEQUENCE_LENGTH_KEY = "length"
PERMUTATION_SEED_KEY = "permutation_seed"
MAX_INTENSITY_KEY = "brightest"
LABEL_ENCODER_KEY = "targets"


@validate_arguments
def images(
    data: object = "mnist",
    length: SequenceLength | None = None,
    *,
    permuted: bool = False,
    permutation_seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0,
) -> Task:
    """Classify an image that is read one pixel per step, in row-major order or in a fixed random order.

    This is the task of Le, Jaitly and Hinton (2015). The data has the arrays `x_train` and `x_test`, of shape
    `[N, height, width]` or `[N, height, width, channels]`, and the labels `y_train` and `y_test`, of shape
    `[N]`. A tenth of `x_train`, at most 5,000 images, is the validation split. Pixels are divided by the
    largest absolute value in `x_train`.

    Args:
        data: An .npz file or a dict with these arrays, the tuple `(x_train, y_train, x_test, y_test)`, or
            "mnist", which is downloaded on first use.
        length: The sequence length; by default, the number of pixels. Images are average-pooled until they
            fit, and the remaining steps are zeros.
        permuted: Whether to apply one fixed permutation to the pixels of every image.
        permutation_seed: The seed of that permutation.

    Returns:
        The task. Its baseline predicts the training split's class frequencies.

    Raises:
        InputError: If an option is invalid, or the data is missing, malformed or over 1,000 MB.

    Examples:
        >>> import numpy as np
        >>> import rnnlab as rl
        >>> pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4))
        >>> labels = np.arange(30) % 3
        >>> task = rl.tasks.images((pixels[:20], labels[:20], pixels[20:], labels[20:]), permuted=True)
        >>> task.horizon, task.head.size
        (16, 3)
    """
    collection = read_arrays(data, "images", required_names=["x_train", "y_train", "x_test", "y_test"])
    source_name = collection.source_name
    train_images = _read_images(collection, "x_train")
    test_images = _read_images(collection, "x_test")
    train_labels = _read_labels(collection, "y_train", len(train_images))
    test_labels = _read_labels(collection, "y_test", len(test_images))
    if len(train_images) < 2:
        raise InputError(
            f"In {source_name}, x_train must contain at least 2 images, got {len(train_images)}."
        )

    # The training images are shuffled, so that the validation split can be their tail.
    shuffled_indices = np.random.RandomState(0).permutation(len(train_images))
    validation_count = max(1, min(len(train_images) // 10, MAX_VALIDATION_SEQUENCES))
    splits = make_contiguous_splits(len(train_images) - validation_count, validation_count, len(test_images))
    labels = np.concatenate([train_labels[shuffled_indices], test_labels])
    max_intensity = max(abs(float(train_images.min())), float(train_images.max()))
    codec = ImagesCodec(
        image_shape=train_images.shape[1:],
        sequence_length=math.prod(train_images.shape[1:3]) if length is None else length,
        permutation_seed=permutation_seed if permuted else None,
        max_intensity=max_intensity if max_intensity > 0 else 1.0,
        label_encoder=LabelEncoder.fit(labels, "classes"),
    )

    train_pixels = codec.flatten_images(train_images[shuffled_indices], source_name)
    pixels = np.concatenate([train_pixels, codec.flatten_images(test_images, source_name)])
    image_count, pixel_count, channel_count = pixels.shape
    targets = codec.label_encoder.encode(labels, "labels")
    baseline = compute_class_baseline(
        targets[splits["train"]], targets[splits["test"]], codec.label_encoder.size
    )
    source = BucketedDataset.from_sequences(
        PackedSequences(pixels.reshape(-1, channel_count), targets, np.full(image_count, pixel_count)),
        splits,
        has_time_step_targets=False,
        # The source does not store the zero steps that the transform appends, but they take memory too.
        output_size=math.ceil(codec.sequence_length / pixel_count) * ESTIMATED_OUTPUT_SIZE,
        transform=lambda batch: batch.replace(inputs=codec.scale_and_pad(batch.inputs)),
    )
    return replace(
        codec.restore_task(),
        sample=source,
        baseline=baseline.loss,
        baseline_name="class frequencies",
        output_bias=baseline.output_bias,
        defaults=DEFAULT_SETTINGS,
        fingerprint=compute_fingerprint(pixels, targets),
    )


@dataclass(frozen=True)
class ImagesCodec:
    """The codec of the task `images`.

    Attributes:
        image_shape: `(height, width, channels)` before pooling.
        sequence_length: The number of time steps per image.
        permutation_seed: The seed of the pixel permutation; None for row-major order.
        max_intensity: The divisor of the pixel values.
        label_encoder: Converts the class labels.
    """

    KIND: ClassVar[str] = "images"

    image_shape: tuple[int, ...]
    sequence_length: int
    permutation_seed: int | None
    max_intensity: float
    label_encoder: Encoder

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        return cls(
            image_shape=tuple(encoding[IMAGE_SHAPE_KEY]),
            sequence_length=encoding[SEQUENCE_LENGTH_KEY],
            permutation_seed=encoding[PERMUTATION_SEED_KEY],
            max_intensity=encoding[MAX_INTENSITY_KEY],
            label_encoder=parse_encoder(encoding[LABEL_ENCODER_KEY]),
        )

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {
            KIND_KEY: self.KIND,
            IMAGE_SHAPE_KEY: list(self.image_shape),
            SEQUENCE_LENGTH_KEY: self.sequence_length,
            PERMUTATION_SEED_KEY: self.permutation_seed,
            MAX_INTENSITY_KEY: self.max_intensity,
            LABEL_ENCODER_KEY: self.label_encoder.to_json(),
        }

    def restore_task(self) -> Task:
        """Return the task without its data."""
        inputs = jnp.zeros((1, 1, self.image_shape[-1]), jnp.float32)
        return Task(
            MissingDataSource(Batch(inputs, jnp.zeros(1, jnp.int32))),
            heads.categorical(self.label_encoder.size),
            baseline=np.nan,
            horizon=self.sequence_length,
            encoding=self.to_json(),
        )

    def flatten_images(self, image_stack: np.ndarray, source_name: str) -> np.ndarray:
        """Pool and permute `[N, height, width, channels]` into `[N, pixels, channels]`."""
        if image_stack.shape[1:] != self.image_shape:
            raise InputError(
                f"In {source_name}, the images must have the shape {list(self.image_shape)}, "
                f"got {list(image_stack.shape[1:])}."
            )
        pool_size = self._choose_pool_size()
        if pool_size > 1:
            chunks = _chunk_images(image_stack, POOLING_CHUNK_SIZE)
            image_stack = np.concatenate([_apply_average_pooling(chunk, pool_size) for chunk in chunks])
        pixels = image_stack.reshape(len(image_stack), -1, self.image_shape[-1])
        if self.permutation_seed is None:
            return pixels
        return pixels[:, np.random.RandomState(self.permutation_seed).permutation(pixels.shape[1])]

    def scale_and_pad(self, pixels: np.ndarray | Array) -> Array:
        """Convert `[pixels, N, channels]` to inputs `[sequence_length, N, channels]` in [-1, 1]."""
        padding = ((0, self.sequence_length - len(pixels)), (0, 0), (0, 0))
        return jnp.pad(jnp.asarray(pixels, jnp.float32) / self.max_intensity, padding)

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Classify the images in the array `inputs`, or else in `x_test`."""
        collection = read_arrays(wrap_unnamed_inputs(data), "images", optional_names=["inputs", "x_test"])
        if not collection.values:
            raise InputError(
                f"{collection.source_name} has no images: it must contain an array named 'inputs' or 'x_test'."
            )
        image_stack = _read_images(collection, "inputs" if "inputs" in collection else "x_test")
        lengths = np.full(len(image_stack), self.sequence_length)

        chunk_predictions = []
        for chunk in _chunk_images(image_stack, PREDICTION_CHUNK_SIZE):
            pixels = self.flatten_images(chunk, collection.source_name).swapaxes(0, 1)
            inputs = np.asarray(self.scale_and_pad(pixels)).swapaxes(0, 1)
            packed_inputs = inputs.reshape(-1, inputs.shape[-1])
            chunk_predictions.append(runner.predict(packed_inputs, lengths[: len(chunk)]))
        predictions = jax.tree.map(lambda *chunks: np.concatenate(chunks), *chunk_predictions)
        decoded_predictions = predictions._replace(values=self.label_encoder.decode(predictions.values))
        return tabulate_predictions(decoded_predictions, lengths, "end")

    def _choose_pool_size(self) -> int:
        """Return the smallest side of a square pooling window that leaves at most `sequence_length` pixels."""
        height, width, _ = self.image_shape
        pool_size = 1
        while math.ceil(height / pool_size) * math.ceil(width / pool_size) > self.sequence_length:
            pool_size += 1
        return pool_size


def _read_images(collection: ArrayCollection, name: str) -> np.ndarray:
    """Return the array `name` as `[N, height, width, channels]`."""
    image_stack = collection.get_array(name)
    has_valid_shape = image_stack.ndim in (3, 4) and image_stack.size > 0
    if not has_valid_shape or image_stack.dtype.kind == "U" or not np.isfinite(image_stack).all():
        raise InputError(
            f"In {collection.source_name}, {name} must be finite numbers of shape [images, height, width] or "
            f"[images, height, width, channels], got {image_stack.dtype} of shape {list(image_stack.shape)}."
        )
    return image_stack if image_stack.ndim == 4 else image_stack[..., None]


def _read_labels(collection: ArrayCollection, name: str, image_count: int) -> np.ndarray:
    labels = collection.get_array(name).ravel()
    if len(labels) != image_count:
        raise InputError(
            f"In {collection.source_name}, {name} must have one label per image ({image_count}), "
            f"got {len(labels)}."
        )
    return labels


def _chunk_images(image_stack: np.ndarray, chunk_size: int) -> list[np.ndarray]:
    return [image_stack[start : start + chunk_size] for start in range(0, len(image_stack), chunk_size)]


def _apply_average_pooling(image_stack: np.ndarray, pool_size: int) -> np.ndarray:
    """Average over square windows, after zero-padding the bottom and right edges to a multiple of their size."""
    image_count, height, width, channel_count = image_stack.shape
    padded_images = np.pad(image_stack, ((0, 0), (0, -height % pool_size), (0, -width % pool_size), (0, 0)))
    windows = padded_images.reshape(
        image_count, math.ceil(height / pool_size), pool_size, -1, pool_size, channel_count
    )
    return windows.mean((2, 4), dtype=np.float32)
