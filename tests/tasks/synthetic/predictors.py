"""Reference predictors `(task, batch) -> outputs` for the synthetic tasks.

The `solve_*` functions compute exact solutions from the inputs alone. The `predict_*` functions are baselines.
"""

import functools
import re

import numpy as np

from tests.tasks.helpers import (
    SATURATED_LOGIT,
    load_split,
    make_loss_mask,
    make_one_hot_logits,
    make_valid_mask,
)

COPY_BLANK = 8
COPY_DELIMITER = 9

REBER_VOCABULARY = "BTPSXVE"
# Derived from the diagram of the automaton, independently of the library's transition table.
INNER_REBER_PATTERN = "B(?:TS*X(?:S|XT*V(?:PXT*V)*(?:V|PS))|PT*V(?:PXT*V)*(?:V|PS))E"
EMBEDDED_REBER_REGEX = re.compile(f"B([TP]){INNER_REBER_PATTERN}\\1E")
# Every valid prefix of a string is completed by one of REBER_SUFFIXES.
INNER_REBER_SUFFIXES = ["", "B", "S", "XS", "V", "VV", "BPVV", "TBPVV", "PVV"]
REBER_SUFFIXES = [f"{suffix}E{k}E" for suffix in INNER_REBER_SUFFIXES for k in "TP"] + ["TE", "PE", "E", ""]


def solve_temporal_order(task, batch):
    sequences = batch.inputs.T
    cue_bits = sequences[sequences >= 4].reshape(len(sequences), -1) - 4
    cue_count = cue_bits.shape[1]
    return make_one_hot_logits(cue_bits @ 2 ** np.arange(cue_count), 2**cue_count)


def extract_marked_values(batch):
    values, markers = batch.inputs.T
    return values[markers == 1].reshape(-1, 2)


def solve_adding(task, batch):
    return extract_marked_values(batch).sum(1, keepdims=True)


def solve_adding_1997(task, batch):
    return 0.5 + solve_adding(task, batch) / 4


def solve_multiplication(task, batch):
    return extract_marked_values(batch).prod(1, keepdims=True)


def solve_copy(task, batch):
    predictions = np.full(batch.inputs.shape, COPY_BLANK)
    for row_index, tokens in enumerate(batch.inputs.T):
        recall_start = list(tokens).index(COPY_DELIMITER) + 1
        data_tokens = tokens[tokens < COPY_BLANK]
        predictions[recall_start : recall_start + len(data_tokens), row_index] = data_tokens
    return make_one_hot_logits(predictions, 9)


def solve_latch(task, batch):
    return SATURATED_LOGIT * batch.inputs[0]


def solve_parity(task, batch):
    return make_one_hot_logits((batch.inputs * make_valid_mask(batch)).sum(0) % 2, 2)


def solve_counting(task, batch):
    one_hot_tokens = np.eye(task.symbols)
    token_counts = np.cumsum(one_hot_tokens[batch.inputs], axis=0)
    current_token_counts = np.take_along_axis(token_counts, batch.inputs[..., None], -1)[..., 0]
    is_run_complete = current_token_counts == token_counts[..., 1]
    valid_next_mask = one_hot_tokens[(batch.inputs + is_run_complete) % task.symbols]
    valid_next_mask[batch.inputs == 0] = one_hot_tokens[1]
    valid_next_mask[batch.inputs == 1, 1:3] = 1
    return SATURATED_LOGIT * (2 * valid_next_mask - 1)


def decode_reber_tokens(tokens):
    return "".join(REBER_VOCABULARY[token] for token in tokens)


def is_reber_prefix(prefix):
    return any(EMBEDDED_REBER_REGEX.fullmatch(prefix + suffix) for suffix in REBER_SUFFIXES)


@functools.cache
def compute_reber_next_mask(prefix):
    if EMBEDDED_REBER_REGEX.fullmatch(prefix):
        return [symbol == "B" for symbol in REBER_VOCABULARY]
    return [is_reber_prefix(prefix + symbol) for symbol in REBER_VOCABULARY]


def solve_reber(task, batch):
    strings = [decode_reber_tokens(tokens) for tokens in batch.inputs.T]
    valid_next_masks = []
    for prefix_length in range(1, len(batch.inputs) + 1):
        valid_next_masks.append([compute_reber_next_mask(string[:prefix_length]) for string in strings])
    return SATURATED_LOGIT * np.array(valid_next_masks)


def predict_constant(task, batch):
    return np.zeros(task.head.size) + task.output_bias


def predict_memoryless_copy(task, batch):
    """Predict the blank outside the recall steps, and a uniform data token within them."""
    uniform_data_logits = [0] * 8 + [-SATURATED_LOGIT]
    blank_logits = [-SATURATED_LOGIT] * 8 + [0]
    return np.where(batch.judged[..., None], uniform_data_logits, blank_logits)


@functools.cache
def fit_bigram_logits(task):
    """Fit the optimal logits for each current token to the test split."""
    batches = load_split(task)
    inputs = np.concatenate([batch.inputs[make_loss_mask(task, batch)] for batch in batches])
    targets = np.concatenate([batch.targets[make_loss_mask(task, batch)] for batch in batches]).astype(float)
    is_softmax = task.head.size == len(REBER_VOCABULARY)
    if is_softmax:
        targets /= targets.sum(-1, keepdims=True)
    probabilities = np.array([targets[inputs == token].mean(0) for token in range(task.symbols)])
    probabilities = probabilities.clip(1e-9, 1 - 1e-9)
    return np.log(probabilities if is_softmax else probabilities / (1 - probabilities))


def predict_bigram(task, batch):
    return fit_bigram_logits(task)[batch.inputs]
