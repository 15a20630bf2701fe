"""The n-gram baseline, in time and memory linear in the text's length for any vocabulary size."""

import numpy as np

PSEUDOCOUNT = 0.1
CHUNK_SIZE = 2**18


def compute_ngram_loss(
    tokens: np.ndarray, vocabulary_size: int, order: int, train_end: int, test_start: int
) -> float:
    """Return the nats per token on `tokens[test_start:]` of an n-gram model of `tokens[:train_end]`.

    Only the n-grams that occur in the test split are counted, which bounds the memory.
    """
    test_ids = _compute_ngram_ids(tokens[test_start - order + 1 :], vocabulary_size, order)
    ngram_ids, test_counts = np.unique(test_ids, return_counts=True)
    context_ids, context_indices = np.unique(ngram_ids // vocabulary_size, return_inverse=True)

    ngram_counts = np.zeros(len(ngram_ids))
    context_counts = np.zeros(len(context_ids))
    for start in range(0, train_end - order + 1, CHUNK_SIZE):
        chunk = tokens[start : min(start + CHUNK_SIZE + order - 1, train_end)]
        chunk_ids, chunk_counts = np.unique(
            _compute_ngram_ids(chunk, vocabulary_size, order), return_counts=True
        )
        _accumulate_counts(ngram_counts, ngram_ids, chunk_ids, chunk_counts)
        _accumulate_counts(context_counts, context_ids, chunk_ids // vocabulary_size, chunk_counts)

    normalizers = context_counts[context_indices] + PSEUDOCOUNT * vocabulary_size
    probabilities = (ngram_counts + PSEUDOCOUNT) / normalizers
    return float(np.average(-np.log(probabilities), weights=test_counts))


def _compute_ngram_ids(tokens: np.ndarray, vocabulary_size: int, order: int) -> np.ndarray:
    """Encode each window of `order` tokens as one integer. Any trigram of code points fits in 63 bits."""
    ngram_ids = np.zeros(len(tokens) - order + 1, np.int64)
    for offset in range(order):
        ngram_ids = ngram_ids * vocabulary_size + tokens[offset : offset + len(ngram_ids)]
    return ngram_ids


def _accumulate_counts(
    total_counts: np.ndarray, sorted_ids: np.ndarray, ids: np.ndarray, counts: np.ndarray
) -> None:
    """Add each of `counts` to `total_counts` at the index of its id in `sorted_ids`, skipping absent ids."""
    indices = np.minimum(np.searchsorted(sorted_ids, ids), len(sorted_ids) - 1)
    is_present = sorted_ids[indices] == ids
    np.add.at(total_counts, indices[is_present], counts[is_present].astype(total_counts.dtype))
