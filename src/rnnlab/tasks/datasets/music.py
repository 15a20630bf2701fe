"""The task `music`: next-frame prediction on polyphonic piano rolls."""

import json
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np

from rnnlab import heads
from rnnlab.config.validation import validate_arguments
from rnnlab.tasks.batch import Batch
from rnnlab.tasks.codec import KIND_KEY, FormattedSample, ModelRunner, PitchFrames, PredictionColumns
from rnnlab.tasks.datasets.baselines import compute_binary_baseline
from rnnlab.tasks.datasets.fingerprint import compute_fingerprint
from rnnlab.tasks.datasets.tabulation import ACTUAL_COLUMN, PREDICTED_COLUMN, make_time_index_columns
from rnnlab.tasks.readers.piano_rolls import (
    FORMAT_DESCRIPTION,
    KEY_COUNT,
    MIN_PITCH,
    Piece,
    PieceCollection,
    read_pieces,
)
from rnnlab.tasks.sources import BucketedDataset, MissingDataSource, PackedSequences
from rnnlab.tasks.sources.splits import (
    SPLIT_NAMES,
    SplitIndices,
    make_contiguous_splits,
    make_random_splits,
    make_time_step_mask,
)
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import InputError

DEFAULT_SETTINGS = {
    "hidden": 46,
    "batch": 8,
    "steps": 4000,
    "eval_every": 100,
    "lr": 0.004,
    "schedule": "inverse",
    "weight_noise": 0.075,
    "dropout": 0.2,
}
DEFAULT_GENERATION_LENGTH = 64


@validate_arguments
def music(data: object = "jsb") -> Task:
    """Predict the next frame of a piano roll, with an independent sigmoid for each of the 88 keys.

    This is the task of Boulanger-Lewandowski, Bengio and Vincent (2012). A piece is a list of frames, and a
    frame is a list of MIDI pitches from 21 to 108. The loss is in nats per frame, summed over the keys.

    Args:
        data: A mapping from "train", "valid" and "test" to lists of pieces; one list of pieces, which gets a
            fixed random 80/10/10 split; a JSON file with either; or "jsb", the Bach chorales, which are
            downloaded on first use.

    Returns:
        The task. Its baseline predicts each key's frequency in the training split.

    Raises:
        InputError: If the data is missing or malformed, or exceeds 100 MB or 5 million frames.

    Examples:
        >>> import rnnlab as rl
        >>> piece = [[60, 64, 67], [60, 65, 69], []]
        >>> task = rl.tasks.music({"train": [piece], "valid": [piece], "test": [piece]})
        >>> task.head.size, task.baseline_name
        (88, 'key frequencies')
    """
    collection = read_pieces(data)
    splits = _make_splits(collection)
    piano_roll, lengths = encode_pieces(collection.pieces)
    train_frames = piano_roll[make_time_step_mask(splits["train"], lengths)]
    test_frames = piano_roll[make_time_step_mask(splits["test"], lengths)]
    baseline = compute_binary_baseline(train_frames, test_frames)
    source = BucketedDataset.from_sequences(
        PackedSequences(_shift_frames(piano_roll, lengths), piano_roll, lengths),
        splits,
        has_time_step_targets=True,
        output_size=KEY_COUNT,
        transform=_cast_to_float32,
    )
    return replace(
        MusicCodec().restore_task(),
        sample=source,
        baseline=baseline.loss,
        baseline_name="key frequencies",
        output_bias=baseline.output_bias,
        defaults=DEFAULT_SETTINGS,
        fingerprint=compute_fingerprint(piano_roll, lengths, *(splits[name] for name in SPLIT_NAMES)),
    )


@dataclass(frozen=True)
class MusicCodec:
    """The codec of the task `music`. It has no fields, because the piano's keys do not depend on the data."""

    KIND: ClassVar[str] = "music"
    SUPPORTS_MIDI: ClassVar[bool] = True

    @classmethod
    def from_json(cls, encoding: Encoding) -> Self:
        """Create the codec from the content of encoding.json."""
        return cls()

    def to_json(self) -> Encoding:
        """Return the content of encoding.json."""
        return {KIND_KEY: self.KIND}

    def restore_task(self) -> Task:
        """Return the task without its data."""
        frame = jnp.zeros((1, 1, KEY_COUNT), jnp.float32)
        return Task(
            MissingDataSource(Batch(frame, frame)),
            heads.bernoulli(KEY_COUNT),
            baseline=np.nan,
            target_at="steps",
            feedback=lambda targets, inputs: targets,
            encoding=self.to_json(),
        )

    def predict(self, runner: ModelRunner, data: object) -> PredictionColumns:
        """Predict each frame of every piece, in any split, from the frames before it."""
        piano_roll, lengths = encode_pieces(_read_nonempty_pieces(data))
        predictions = runner.predict(_shift_frames(piano_roll, lengths), lengths)
        return {
            **make_time_index_columns(lengths),
            ACTUAL_COLUMN: _format_frames(piano_roll),
            PREDICTED_COLUMN: _format_frames(predictions.values > 0.5),
        }

    def generate(self, runner: ModelRunner, prompt: object, time_step_count: int | None) -> PitchFrames:
        """Return the prompt and the frames that follow. The prompt is a piece, or data whose first piece is used."""
        if prompt is None:
            prompt_roll = np.zeros((0, KEY_COUNT), bool)
        else:
            pieces = _read_nonempty_pieces([prompt] if isinstance(prompt, list) else prompt)
            prompt_roll, _ = encode_pieces(pieces[:1])
        # The first input of a piece is an empty frame.
        prompt_inputs = np.pad(prompt_roll, ((1, 0), (0, 0))).astype(np.float32)
        sampled_roll = runner.sample(prompt_inputs, time_step_count or DEFAULT_GENERATION_LENGTH)
        return decode_roll(np.concatenate([prompt_roll, sampled_roll]))

    def resolve_prompt(self, prompt_text: str | None, prompt_file: str | None) -> object:
        """Return `prompt_file`, and reject a text prompt."""
        if prompt_text is not None:
            raise InputError(
                f"--prompt={prompt_text!r:.40} requires the task 'text', got 'music'. "
                "Pass the music to continue with --data FILE."
            )
        return prompt_file

    def format_sample(self, sample: PitchFrames) -> FormattedSample:
        """Return JSON with a list of one piece, which the task accepts as data."""
        return json.dumps([sample]) + "\n"


def encode_pieces(pieces: list[Piece]) -> tuple[np.ndarray, np.ndarray]:
    """Return the boolean piano roll `[frames, 88]` of the concatenated pieces, and each piece's length."""
    frames = [frame for piece in pieces for frame in piece]
    key_indices = np.fromiter((pitch for frame in frames for pitch in frame), np.int16) - MIN_PITCH
    frame_indices = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    piano_roll = np.zeros((len(frames), KEY_COUNT), bool)
    piano_roll[frame_indices, key_indices] = True
    return piano_roll, np.array([len(piece) for piece in pieces])


def decode_roll(piano_roll: np.ndarray) -> PitchFrames:
    """Convert a piano roll `[frames, 88]` to the MIDI pitches of each frame."""
    return [(np.flatnonzero(frame) + MIN_PITCH).tolist() for frame in piano_roll]


def _make_splits(collection: PieceCollection) -> SplitIndices:
    source_name = collection.source_name
    if collection.split_sizes is None:
        piece_count = len(collection.pieces)
        if piece_count < len(SPLIT_NAMES):
            raise InputError(
                f"{source_name} has {piece_count} pieces; splitting requires at least {len(SPLIT_NAMES)}."
            )
        return make_random_splits(piece_count)
    for name, piece_count in collection.split_sizes.items():
        if piece_count == 0:
            raise InputError(
                f'{source_name} has no "{name}" pieces. Provide "train", "valid" and "test", or one list of pieces.'
            )
    return make_contiguous_splits(*collection.split_sizes.values())


def _read_nonempty_pieces(data: object) -> list[Piece]:
    collection = read_pieces(data)
    if not collection.pieces:
        raise InputError(f"{collection.source_name} has no pieces. {FORMAT_DESCRIPTION}")
    return collection.pieces


def _shift_frames(piano_roll: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return each frame's input: the previous frame, or an empty frame at the start of a piece."""
    previous_frames = np.roll(piano_roll, 1, axis=0)
    previous_frames[np.cumsum(lengths) - lengths] = False
    return previous_frames


def _format_frames(piano_roll: np.ndarray) -> list[str]:
    return [" ".join(map(str, pitches)) for pitches in decode_roll(piano_roll)]


def _cast_to_float32(batch: Batch) -> Batch:
    return batch.replace(inputs=batch.inputs.astype(jnp.float32), targets=batch.targets.astype(jnp.float32))
