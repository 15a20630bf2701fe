"""Next-symbol prediction on the embedded Reber grammar, as separate strings or as one stream."""

import random
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from msgspec import Meta

from rnnlab import heads
from rnnlab.config.validation import SequenceLength, validate_arguments
from rnnlab.tasks.sources import BucketedDataset, PackedSequences, Source, StreamSource
from rnnlab.tasks.sources.splits import make_contiguous_splits, make_time_step_mask
from rnnlab.tasks.synthetic.reber_grammar import (
    BRANCH_SYMBOLS,
    VOCABULARY,
    WRAPPER_LENGTH,
    embed_path,
    encode_symbols,
    generate_stream,
    sample_path,
)
from rnnlab.tasks.task import Task, has_perfect_accuracy

DATA_SEED = 0
PATHS_PER_SPLIT = 128
STRINGS_PER_SPLIT = PATHS_PER_SPLIT * len(BRANCH_SYMBOLS)  # 256, as in the paper

STREAM_TRAIN_LENGTH = 200_000
STREAM_VALID_LENGTH = 20_000
STREAM_TEST_LENGTH = 100_000
STREAM_HELD_OUT_SHAPE = (500, 10)  # [T, B]


@validate_arguments
def reber(length: Annotated[int, Meta(ge=9, le=10_000)] = 9) -> Task:
    """Predict the valid next symbols of embedded Reber strings of at least `length` symbols.

    This is the embedded Reber grammar of Hochreiter and Schmidhuber 1997. A string is `B k B path E k E`, where `k`
    is T or P and `path` is a random path through the inner automaton. The three splits are disjoint and have 256
    strings each. With `V` the set of valid next symbols:

        inputs    [T, B], indices into "BTPSXVE"; the last E is not an input
        targets   [T, B, 7], the boolean mask of V
        loss      -(1/|V|) Σ log softmax(outputs)[v] over v in V, which cannot reach 0
        baseline  the same loss for a bigram model that is fitted to the test split
        solved    accuracy = 1, where a time step is correct if V has the |V| largest outputs

    Args:
        length: The minimum string length. The default gives the standard grammar; with a larger value, paths
            avoid the final state until they are long enough.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 9 to 10,000.

    Examples:
        >>> import rnnlab as rl
        >>> task = rl.tasks.reber()
        >>> task.symbols, round(task.baseline, 3)
        (7, 1.255)
    """
    strings = []
    for path in _sample_split_paths(min_path_length=length - WRAPPER_LENGTH):
        for branch_symbol in BRANCH_SYMBOLS:
            strings.append(embed_path(path, branch_symbol)[:-1])  # the last E has no next symbol
    lengths = np.array([len(string) for string in strings])
    start_offsets = np.cumsum(lengths) - lengths
    cue_mask = np.zeros(lengths.sum(), bool)
    cue_mask[start_offsets + 1] = True  # the first `k`
    sequences = encode_symbols(list(chain.from_iterable(strings))).replace(lengths=lengths, cues=cue_mask)

    splits = make_contiguous_splits(STRINGS_PER_SPLIT, STRINGS_PER_SPLIT, STRINGS_PER_SPLIT)
    source = BucketedDataset.from_sequences(sequences, splits, has_time_step_targets=True)
    baseline = _compute_bigram_loss(sequences, make_time_step_mask(splits["test"], lengths))
    return _build_reber_task(source, baseline, horizon=int(lengths.max()))


@validate_arguments
def continual_reber(length: SequenceLength = 50) -> Task:
    """Predict the valid next symbols of a stream of embedded Reber strings, without state resets.

    This is the continual Reber grammar of Gers, Schmidhuber and Cummins 1999. The stream has 200,000 training,
    20,000 validation and 100,000 test symbols. Each held-out split is evaluated as 10 contiguous segments.

        inputs    [length, B], consecutive windows of the stream, as indices into "BTPSXVE"
        targets   [length, B, 7], the boolean mask of the valid next symbols
        baseline  the loss of a bigram model that is fitted to the test split
        solved    accuracy = 1

    The loss and the accuracy are defined as in `reber`.

    Args:
        length: The number of time steps per update. The state is carried from one update to the next.

    Returns:
        The task.

    Raises:
        InputError: If `length` is not from 1 to 10,000,000.

    Examples:
        >>> import rnnlab as rl
        >>> rl.tasks.continual_reber(length=30).infer_batch_shapes(8)
        Batch(inputs=int32[30, 8], targets=bool[30, 8, 7], fresh=bool[8])
    """
    test_start = STREAM_TRAIN_LENGTH + STREAM_VALID_LENGTH
    total_length = test_start + STREAM_TEST_LENGTH
    stream = encode_symbols(list(islice(generate_stream(random.Random(DATA_SEED)), total_length)))
    source = StreamSource(
        jax.device_put(stream),
        split_offsets=(STREAM_TRAIN_LENGTH, test_start),
        window_length=length,
        held_out_shape=STREAM_HELD_OUT_SHAPE,
    )
    baseline = _compute_bigram_loss(stream, np.arange(total_length) >= test_start)
    return _build_reber_task(source, baseline, horizon=None)


def _sample_split_paths(min_path_length: int) -> list[str]:
    """Sample the training, validation and test paths, in that order. Each held-out path occurs only once."""
    rng = random.Random(DATA_SEED)
    train_paths = [sample_path(rng, min_path_length) for _ in range(PATHS_PER_SPLIT)]
    seen_paths = set(train_paths)
    held_out_paths: list[str] = []
    while len(held_out_paths) < 2 * PATHS_PER_SPLIT:
        path = sample_path(rng, min_path_length)
        if path not in seen_paths:
            seen_paths.add(path)
            held_out_paths.append(path)
    # Later paths tend to be longer, so the two held-out splits take alternate ones.
    return train_paths + held_out_paths[::2] + held_out_paths[1::2]


def _build_reber_task(source: Source, baseline: float, horizon: int | None) -> Task:
    head = heads.categorical(len(VOCABULARY))
    return Task(
        source,
        replace(head, loss=_compute_set_cross_entropy, correct=_ranks_valid_symbols_first),
        baseline=baseline,
        target_at="steps",
        solved=has_perfect_accuracy,
        symbols=len(VOCABULARY),
        horizon=horizon,
        baseline_name="bigram",
        defaults={"hidden": 16, "batch": 16, "steps": 4000, "lr": 0.01},
    )


def _compute_set_cross_entropy(logits: Array, valid_next_mask: Array) -> Array:
    """Average the cross-entropy over the valid next symbols."""
    total_loss = -jnp.where(valid_next_mask, jax.nn.log_softmax(logits), 0).sum(-1)
    return total_loss / jnp.maximum(valid_next_mask.sum(-1), 1)


def _ranks_valid_symbols_first(logits: Array, valid_next_mask: Array) -> Array:
    min_valid_logit = jnp.where(valid_next_mask, logits, jnp.inf).min(-1)
    max_invalid_logit = jnp.where(valid_next_mask, -jnp.inf, logits).max(-1)
    return min_valid_logit > max_invalid_logit


def _compute_bigram_loss(sequences: PackedSequences, time_step_mask: np.ndarray) -> float:
    """Compute the mean loss of a bigram model that is fitted to, and evaluated on, the steps in `time_step_mask`."""
    from scipy.special import xlogy  # imported lazily: it is slow, and every command imports every task

    valid_next_masks = sequences.targets[time_step_mask]
    target_distributions = valid_next_masks / valid_next_masks.sum(-1, keepdims=True)
    bigram_counts = np.zeros((len(VOCABULARY), len(VOCABULARY)))
    np.add.at(bigram_counts, sequences.inputs[time_step_mask], target_distributions)
    probabilities = bigram_counts / bigram_counts.sum(-1, keepdims=True)
    return float(-xlogy(bigram_counts, probabilities).sum() / len(valid_next_masks))
