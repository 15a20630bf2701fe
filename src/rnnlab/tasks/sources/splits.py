"""Assignment of a dataset's sequences to the training, validation and test splits."""

import numpy as np

SPLIT_NAMES = ("train", "valid", "test")

SplitIndices = dict[str, np.ndarray]  # the sequence indices of each of SPLIT_NAMES


def make_random_splits(sequence_count: int) -> SplitIndices:
    """Split 80/10/10 at random, identically in every run and with every version of NumPy."""
    permutation = np.random.RandomState(0).permutation(sequence_count)
    held_out_size = max(1, sequence_count // 10)
    valid_indices, test_indices, train_indices = np.split(permutation, [held_out_size, 2 * held_out_size])
    return {"train": train_indices, "valid": valid_indices, "test": test_indices}


def make_contiguous_splits(train_size: int, valid_size: int, test_size: int) -> SplitIndices:
    """Assign consecutive index ranges to the training, validation and test splits, in that order."""
    indices = np.arange(train_size + valid_size + test_size)
    index_ranges = np.split(indices, [train_size, train_size + valid_size])
    return dict(zip(SPLIT_NAMES, index_ranges, strict=True))


def make_time_step_mask(sequence_indices: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return a mask `[lengths.sum()]` of the packed time steps that belong to `sequence_indices`."""
    sequence_mask = np.zeros(len(lengths), bool)
    sequence_mask[sequence_indices] = True
    return np.repeat(sequence_mask, lengths)
