"""Generation and tokenization of the strings of the embedded Reber grammar.

A string is `B k B path E k E`, where `k` is T or P and `path` is a path through the inner automaton.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnnlab.tasks.sources import PackedSequences

VOCABULARY = "BTPSXVE"
BRANCH_SYMBOLS = "TP"  # the values of `k`
WRAPPER_LENGTH = 6  # the number of symbols of a string outside its path

# The inner automaton: for each state, the next state by emitted symbol.
TRANSITIONS = ({"T": 1, "P": 2}, {"S": 1, "X": 3}, {"T": 2, "V": 4}, {"X": 2, "S": 5}, {"P": 3, "V": 5})
START_STATE = 0
FINAL_STATE = len(TRANSITIONS)
VALID_SYMBOLS_BY_STATE = (*map("".join, TRANSITIONS), "E")


class LabeledSymbol(NamedTuple):
    """One time step of a string: its input symbol, and the symbols that may follow it."""

    symbol: str
    valid_next_symbols: str


def sample_path(rng: random.Random, min_length: int = 0) -> str:
    """Sample a path through the inner automaton, excluding the final state until it has `min_length` symbols."""
    state = START_STATE
    symbols: list[str] = []
    while state != FINAL_STATE:
        transitions = list(TRANSITIONS[state].items())
        if len(symbols) + 1 < min_length:
            transitions = [(symbol, target) for symbol, target in transitions if target != FINAL_STATE]
        # Only `rng.random()` is guaranteed to give the same sequence in every Python version.
        symbol, state = transitions[int(rng.random() * len(transitions))]
        symbols.append(symbol)
    return "".join(symbols)


def embed_path(path: str, branch_symbol: str) -> list[LabeledSymbol]:
    """Build the labeled string `B k B path E k E`, where `k` is `branch_symbol`."""
    labeled_symbols = [
        LabeledSymbol("B", BRANCH_SYMBOLS),
        LabeledSymbol(branch_symbol, "B"),
        LabeledSymbol("B", VALID_SYMBOLS_BY_STATE[START_STATE]),
    ]
    state = START_STATE
    for symbol in path:
        state = TRANSITIONS[state][symbol]
        labeled_symbols.append(LabeledSymbol(symbol, VALID_SYMBOLS_BY_STATE[state]))
    return [
        *labeled_symbols,
        LabeledSymbol("E", branch_symbol),
        LabeledSymbol(branch_symbol, "E"),
        LabeledSymbol("E", "B"),
    ]


def generate_stream(rng: random.Random) -> Iterator[LabeledSymbol]:
    """Yield the symbols of an infinite concatenation of random strings."""
    while True:
        path = sample_path(rng)
        branch_symbol = "P" if rng.random() < 0.5 else "T"
        yield from embed_path(path, branch_symbol)


def encode_symbols(labeled_symbols: Sequence[LabeledSymbol]) -> PackedSequences:
    """Encode `S` time steps as tokens `[S]` and boolean masks `[S, 7]` of the valid next tokens."""
    # There are few distinct values, so each is encoded once and then gathered.
    unique_symbols = list(dict.fromkeys(labeled_symbols))
    tokens = np.array(
        [VOCABULARY.index(labeled_symbol.symbol) for labeled_symbol in unique_symbols], np.int32
    )
    valid_next_masks = np.array(
        [_encode_symbol_set(labeled_symbol.valid_next_symbols) for labeled_symbol in unique_symbols]
    )
    index_by_symbol = {labeled_symbol: index for index, labeled_symbol in enumerate(unique_symbols)}
    indices = np.fromiter(map(index_by_symbol.get, labeled_symbols), np.int8)
    return PackedSequences(tokens[indices], valid_next_masks[indices])


def _encode_symbol_set(symbols: str) -> list[bool]:
    return [symbol in symbols for symbol in VOCABULARY]
