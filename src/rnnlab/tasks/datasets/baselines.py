"""Baselines that predict the smoothed frequencies of the training split, regardless of the input."""

from typing import NamedTuple

import numpy as np

PSEUDOCOUNT = 0.5


class Baseline(NamedTuple):
    """The test loss of a constant prediction, and the readout bias that makes that prediction."""

    loss: float
    output_bias: np.ndarray | float


def compute_class_baseline(train_targets: np.ndarray, test_targets: np.ndarray, class_count: int) -> Baseline:
    """Compute the baseline of `[N]` class indices."""
    counts = np.bincount(train_targets, minlength=class_count)
    logits = np.log((counts + PSEUDOCOUNT) / (len(train_targets) + PSEUDOCOUNT * class_count))
    return Baseline(float(-logits[test_targets].mean()), logits.astype(np.float32))


def compute_binary_baseline(train_targets: np.ndarray, test_targets: np.ndarray) -> Baseline:
    """Compute the baseline of `[N, size]` independent binary targets. The loss is summed over the columns."""
    probabilities = (train_targets.sum(0, dtype=float) + PSEUDOCOUNT) / (len(train_targets) + 2 * PSEUDOCOUNT)
    test_frequencies = test_targets.mean(0, dtype=float)
    positive_terms = test_frequencies * np.log(probabilities)
    negative_terms = (1 - test_frequencies) * np.log1p(-probabilities)
    log_likelihoods = positive_terms + negative_terms
    logits = np.log(probabilities / (1 - probabilities))
    return Baseline(float(-log_likelihoods.sum()), logits.astype(np.float32))
