"""Validation of padded or ragged sequences, and their concatenation along the time axis."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeGuard

import numpy as np

from rnnlab.tasks.readers import files
from rnnlab.tasks.readers.npz import MAX_UNCOMPRESSED_BYTES, ArrayCollection, convert_to_array, read_arrays
from rnnlab.tasks.task import TargetAt
from rnnlab.utils.errors import InputError

INPUT_SHAPES = "[sequences, time] or [sequences, time, features]"
ENCODED_ITEM_BYTES = 4  # Inputs are stored as float32 or int32.


def wrap_unnamed_inputs(data: object) -> object:
    """Return `{"inputs": data}` for an array or a list. A path, mapping or tuple is returned unchanged."""
    return data if isinstance(data, str | Path | Mapping | tuple) else {"inputs": data}


def read_input_sequences(data: object) -> tuple[np.ndarray, np.ndarray]:
    """Read `inputs` and optional `lengths` for prediction, and return them as `pack_inputs` does."""
    return pack_inputs(
        read_arrays(
            wrap_unnamed_inputs(data), "arrays", required_names=["inputs"], optional_names=["lengths"]
        )
    )


def pack_inputs(arrays: ArrayCollection) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs without padding, `[steps]` or `[steps, features]`, and each sequence's length."""
    source_name = arrays.source_name
    if _is_ragged(arrays.values["inputs"]):
        if "lengths" in arrays:
            raise InputError(
                f"In {source_name}, inputs is ragged, so lengths must be omitted; "
                f"got lengths={arrays.values['lengths']!r:.60}."
            )
        inputs, lengths = _concatenate_ragged(arrays, "inputs")
    else:
        padded_inputs = arrays.get_array("inputs")
        if padded_inputs.ndim not in (2, 3) or padded_inputs.size == 0:
            raise InputError(
                f"In {source_name}, inputs must have the shape {INPUT_SHAPES}, got {list(padded_inputs.shape)}."
            )
        lengths = _read_lengths(arrays, *padded_inputs.shape[:2])
        inputs = _remove_padding(padded_inputs, lengths)

    if inputs.ndim > 2 or not lengths.all():
        shortest_shape = [int(lengths.min()), *inputs.shape[1:]]
        raise InputError(
            f"In {source_name}, each sequence of inputs must have the shape [time] or [time, features], "
            f"with at least one time step; got the shape {shortest_shape} at inputs[{lengths.argmin()}]."
        )
    byte_count = inputs.size * min(inputs.itemsize, ENCODED_ITEM_BYTES)
    files.validate_size(f"In {source_name}, inputs", byte_count, MAX_UNCOMPRESSED_BYTES, "arrays")
    if inputs.dtype.kind == "f":
        _validate_finite_inputs(inputs, lengths, source_name)
    return inputs, lengths


def pack_targets(
    arrays: ArrayCollection, lengths: np.ndarray, requested_target_at: TargetAt | None
) -> tuple[np.ndarray, TargetAt]:
    """Return the targets, `[N]` or `[N, size]`, and whether N counts sequences ("end") or steps ("steps")."""
    source_name = arrays.source_name
    padded_length = None if _is_ragged(arrays.values["inputs"]) else len(arrays.values["inputs"][0])
    target_at: TargetAt = "end"
    if _is_ragged(arrays.values["targets"]):
        targets, target_lengths = _concatenate_ragged(arrays, "targets")
        if not np.array_equal(target_lengths, lengths):
            raise InputError(
                f"In {source_name}, ragged targets must have the same lengths as inputs "
                f"({lengths.tolist()!r:.60}), got {target_lengths.tolist()!r:.60}."
            )
        target_at = "steps"
    else:
        targets = arrays.get_array("targets")
        if targets.shape[:1] != lengths.shape:
            raise InputError(
                f"In {source_name}, inputs has {len(lengths)} sequences, but targets has the shape "
                f"{list(targets.shape)}. The first axis indexes sequences: inputs must be {INPUT_SHAPES}."
            )
        if targets.ndim > 1 and targets.shape[1] == padded_length and requested_target_at != "end":
            targets = _remove_padding(targets, lengths)
            target_at = "steps"

    if targets.ndim > 2 or targets.size == 0 or requested_target_at not in (None, target_at):
        expected_length = "each input's length" if padded_length is None else padded_length
        raise InputError(
            f"In {source_name}, targets must have the shape [sequences] or [sequences, size] for target_at=end, "
            f"or [sequences, time] or [sequences, time, size] for target_at=steps, where time is {expected_length}; "
            f"got {len(targets):,} targets of shape {list(targets.shape[1:])} with target_at={requested_target_at}."
        )
    if targets.dtype.kind == "f" and np.isinf(targets).any():
        raise InputError(
            f"In {source_name}, targets must be finite or NaN, got the infinite value "
            f"{targets[np.isinf(targets)][0]}. Mark missing targets with NaN."
        )
    if targets.shape[1:] == (1,):
        targets = targets[:, 0]
    return targets, target_at


def _is_ragged(value: object) -> bool:
    """Return whether `value` is a list, tuple or object array of sequences that differ in length."""
    if not _is_object_container(value):
        return False
    leading_shapes = set()
    for sequence in value:
        # np.shape would raise on a list that is itself ragged.
        is_list = isinstance(sequence, list | tuple)
        leading_shapes.add((len(sequence),) if is_list else np.shape(sequence)[:1])
    return len(leading_shapes) > 1


def _is_object_container(value: object) -> TypeGuard[Iterable[np.ndarray]]:
    return isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)


def _concatenate_ragged(arrays: ArrayCollection, name: str) -> tuple[np.ndarray, np.ndarray]:
    sequences = [convert_to_array(sequence, name, arrays.source_name) for sequence in arrays.values[name]]
    if len({(sequence.ndim, sequence.shape[1:]) for sequence in sequences}) > 1:
        shapes = list(dict.fromkeys(sequence.shape for sequence in sequences))
        raise InputError(
            f"In {arrays.source_name}, the sequences of {name} may differ in length, but not in their other axes; "
            f"got the shapes {shapes!r:.100}."
        )
    return np.concatenate(sequences), np.array([len(sequence) for sequence in sequences])


def _read_lengths(arrays: ArrayCollection, sequence_count: int, padded_length: int) -> np.ndarray:
    if "lengths" not in arrays:
        return np.full(sequence_count, padded_length)
    lengths = arrays.get_array("lengths")
    if lengths.shape != (sequence_count,) or lengths.dtype.kind not in "iuf":
        raise InputError(
            f"In {arrays.source_name}, lengths must be {sequence_count} integers, one per sequence; "
            f"got {lengths.dtype} of shape {list(lengths.shape)}."
        )
    is_valid = (lengths >= 1) & (lengths <= padded_length) & (np.floor(lengths) == lengths)
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(
            f"In {arrays.source_name}, lengths[{index}] is {lengths[index]}; "
            f"it must be an integer from 1 to {padded_length}."
        )
    return lengths.astype(int)


def _remove_padding(padded_array: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if (lengths == padded_array.shape[1]).all():
        return padded_array.reshape(-1, *padded_array.shape[2:])
    return padded_array[np.arange(padded_array.shape[1]) < lengths[:, None]]


def _validate_finite_inputs(inputs: np.ndarray, lengths: np.ndarray, source_name: str) -> None:
    is_finite = np.isfinite(inputs).reshape(len(inputs), -1).all(1)
    if is_finite.all():
        return
    packed_index = is_finite.argmin()
    sequence_index = np.searchsorted(np.cumsum(lengths), packed_index, "right")
    time_index = packed_index - lengths[:sequence_index].sum()
    raise InputError(
        f"In {source_name}, inputs[{sequence_index}][{time_index}] is not finite: "
        f"{inputs[packed_index].tolist()!r:.60}. Impute it or, if it is padding, pass the sequences' `lengths`."
    )
