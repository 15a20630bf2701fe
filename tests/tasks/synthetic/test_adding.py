"""Tests of the sequence layout of the adding problem."""

from tests.tasks.helpers import unpack_sequences
from tests.tasks.synthetic.cases import load_test_batches


def test_adding_1997_varies_length_and_marks_boundaries():
    sequences = unpack_sequences(load_test_batches("adding_1997"))
    assert {len(sequence) for sequence in sequences} == {20, 21, 22}
    assert {sequence[-1, 1] for sequence in sequences} == {-1}
    marked_first_inputs = {tuple(sequence[0]) for sequence in sequences if sequence[0, 1] != -1}
    assert marked_first_inputs == {(0, 1)}
