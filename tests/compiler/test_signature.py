"""Tests of `KernelSignature`."""

import pytest

from rnnlab.compiler.signature import Buffer, BufferKind, KernelSignature

SIGNATURE = KernelSignature(
    argument_counts={BufferKind.WEIGHTS: 1, BufferKind.INPUT: 2, BufferKind.RESIDUALS: 0},
    result_counts={BufferKind.OUTPUT: 1, BufferKind.RESIDUALS: 1},
)


def test_signature_orders_buffers_as_declared():
    assert SIGNATURE.buffers == [
        Buffer(BufferKind.WEIGHTS, 0),
        Buffer(BufferKind.INPUT, 0),
        Buffer(BufferKind.INPUT, 1),
        Buffer(BufferKind.OUTPUT, 0),
        Buffer(BufferKind.RESIDUALS, 0),
    ]


def test_group_buffers_inverts_flattening():
    arguments = {BufferKind.RESIDUALS: [], BufferKind.INPUT: ["x0", "x1"], BufferKind.WEIGHTS: ["w"]}
    results = {BufferKind.RESIDUALS: ["r"], BufferKind.OUTPUT: ["y"]}
    values = SIGNATURE.flatten_arguments(arguments) + SIGNATURE.flatten_results(results)
    assert values == ["w", "x0", "x1", "y", "r"]
    assert SIGNATURE.group_buffers(values).items() >= (arguments | results).items()


def test_flatten_arguments_rejects_wrong_count():
    with pytest.raises(ValueError, match="2 buffers of kind INPUT, got 1"):
        SIGNATURE.flatten_arguments({BufferKind.WEIGHTS: ["w"], BufferKind.INPUT: ["x0"]})
