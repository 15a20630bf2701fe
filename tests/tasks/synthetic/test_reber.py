"""Tests of the Reber tasks against a regular expression of the grammar."""

import re
from functools import partial

import numpy as np
import pytest

import rnnlab as rl
from tests.tasks.helpers import (
    SATURATED_LOGIT,
    compute_score,
    load_split,
    make_one_hot_logits,
    unpack_sequences,
)
from tests.tasks.synthetic.predictors import (
    EMBEDDED_REBER_REGEX,
    REBER_VOCABULARY,
    compute_reber_next_mask,
    decode_reber_tokens,
    predict_bigram,
)


def predict_without_branch_memory(batch):
    """Predict exactly, except that T is predicted after every E."""
    is_after_e = batch.inputs == REBER_VOCABULARY.index("E")
    t_logits = make_one_hot_logits(REBER_VOCABULARY.index("T"), len(REBER_VOCABULARY))
    return np.where(is_after_e[..., None], t_logits, SATURATED_LOGIT * batch.targets)


def solve_reber_stream(batch):
    """Predict exactly from the first string boundary of each row."""
    valid_next_masks = np.zeros(batch.targets.shape)
    for row_index, tokens in enumerate(batch.inputs.T):
        stream = decode_reber_tokens(tokens)
        string_start = re.search("E[TP]EB", stream).end() - 1
        for t in range(string_start, len(stream)):
            prefix = stream[string_start : t + 1]
            valid_next_masks[t, row_index] = compute_reber_next_mask(prefix)
            if EMBEDDED_REBER_REGEX.fullmatch(prefix):
                string_start = t + 1
    return SATURATED_LOGIT * valid_next_masks


def test_reber_long_strings_match_grammar_and_require_branch_memory():
    task = rl.tasks.reber(40)
    batches = load_split(task)
    strings = [decode_reber_tokens(tokens) + "E" for tokens in unpack_sequences(batches)]
    assert min(map(len, strings)) == 40
    assert all(map(EMBEDDED_REBER_REGEX.fullmatch, strings))
    score = compute_score(task, batches, predict_without_branch_memory)
    assert score.accuracy > 0.98
    assert not task.solved(score)


def test_continual_reber_is_grammatical_stream_with_bigram_baseline():
    task = rl.tasks.continual_reber()
    batches = load_split(task)
    assert [batch.fresh.any() for batch in batches] == [True] + [False] * (len(batches) - 1)
    stream_prefix = rl.Batch(
        inputs=np.concatenate([batch.inputs for batch in batches])[:1000, :2],
        targets=np.concatenate([batch.targets for batch in batches])[:1000, :2],
        scored=np.concatenate([batch.scored for batch in batches])[:1000, :2],
    )
    assert task.solved(compute_score(task, [stream_prefix], solve_reber_stream))
    bigram_score = compute_score(task, batches, partial(predict_bigram, task))
    assert bigram_score.loss == pytest.approx(task.baseline, rel=1e-4)
    assert not task.solved(bigram_score)
