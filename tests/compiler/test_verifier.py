"""Tests that the verifier rejects each kind of malformed IR."""

from dataclasses import replace

import pytest

from rnnlab.compiler.errors import VerificationError
from rnnlab.compiler.ir import (
    Broadcast,
    Carry,
    Concat,
    Constant,
    Elementwise,
    Input,
    InputKind,
    LoopIR,
    Node,
    OuterProductSum,
    Reduce,
    Slice,
    WeightMatmul,
)
from rnnlab.compiler.verifier import verify_loop

PRIMITIVES = ("add", "tanh", "lt", "select_n")
VECTOR = {"shape": (4,), "dtype": "float32"}

X = Input(kind=InputKind.STEP_INPUT, index=0, **VECTOR)
STATE = Input(kind=InputKind.STATE, index=0, **VECTOR)
INTEGERS = replace(X, index=1, dtype="int32")
COLUMN = replace(X, index=2, shape=(1,))
TANH = Elementwise(operands=(X,), primitive="tanh", **VECTOR)
MATMUL = WeightMatmul(operands=(X,), weight_indices=(0,), **VECTOR)
CONCAT = Concat(operands=(X, X), shape=(8,), dtype="float32")

# The keys are the expected substrings of the error messages.
MALFORMED_NODES = {
    r"nonempty vector, got shape \(2, 2\)": replace(X, shape=(2, 2)),
    r"nonempty vector, got shape \(0,\)": replace(X, shape=(0,)),
    "dtype in .* got float64": replace(X, dtype="float64"),
    "no operands, got 1": Constant(operands=(X,), value=0, **VECTOR),
    "one operand, got 0": Broadcast(**VECTOR),
    "unknown operation Node": Node(**VECTOR),
    "only a backward loop": replace(X, kind=InputKind.OUTPUT_COTANGENT),
    "neither a carry nor a loaded residual": STATE,
    "invariant operand 5, but the operand count is 1": replace(X, kind=InputKind.SHARED_INVARIANT, index=5),
    "slice an Input or a WeightMatmul, got Elementwise": Slice(operands=(TANH,), start=0, **VECTOR),
    "columns 1:5 of an operand of width 4": Slice(operands=(X,), start=1, **VECTOR),
    "broadcast one column, got 4": Broadcast(operands=(X,), **VECTOR),
    "reduce to one column .* got 4": Reduce(operands=(X,), combiner="add", **VECTOR),
    "got 1 by 'mul'": Reduce(operands=(X,), combiner="mul", shape=(1,), dtype="float32"),
    "nested Concat": replace(CONCAT, operands=(CONCAT, X), shape=(12,)),
    "width 9, but its operands have 8 columns": replace(CONCAT, shape=(9,)),
    r"dtype float32, got \['float32', 'int32'\]": replace(CONCAT, operands=(X, INTEGERS)),
    "'sin', which the back end does not implement": replace(TANH, primitive="sin"),
    r"operands of shape \(4,\)": replace(TANH, primitive="add", operands=(X, COLUMN)),
    r"dtype float32, got \['int32'\]": replace(TANH, operands=(INTEGERS,)),
    "dtype bool, got float32": replace(TANH, primitive="lt", operands=(X, X)),
    r"dtype float32, got \['int32', 'float32'\]": replace(
        TANH, primitive="select_n", operands=(X, INTEGERS, X)
    ),
    "dtype float32, got int32": replace(MATMUL, operands=(INTEGERS,), dtype="int32"),
    "one weight for each operand, got 2 for 1": replace(MATMUL, weight_indices=(0, 0)),
    "invariant operand 3": replace(MATMUL, weight_indices=(3,)),
    "shared invariant of type .* as its bias": replace(MATMUL, bias=X),
}
MALFORMED_LOOPS = {
    r"changes type from float32\[4\] to float32\[1\]": LoopIR([Carry(STATE, COLUMN)], []),
    "STEP_INPUT, which cannot be carried": LoopIR([Carry(X, TANH)], []),
    "outer product sum 0 must have operands of dtype float32": LoopIR([], [], [OuterProductSum(X, INTEGERS)]),
    "residual 0 is not a node of the loop": LoopIR([], [X], residuals=[MATMUL]),
    "residual 0 must be a WeightMatmul or an Input": LoopIR([], [TANH], residuals=[TANH]),
}


def test_verifier_accepts_well_formed_loop():
    verify_loop(LoopIR([Carry(STATE, TANH)], [CONCAT, MATMUL], residuals=[STATE, MATMUL]), PRIMITIVES, 1)


@pytest.mark.parametrize("expected_message", MALFORMED_NODES)
def test_verifier_rejects_malformed_node(expected_message):
    with pytest.raises(VerificationError, match=expected_message):
        verify_loop(LoopIR(carries=[], outputs=[MALFORMED_NODES[expected_message]]), PRIMITIVES, 1)


@pytest.mark.parametrize("expected_message", MALFORMED_LOOPS)
def test_verifier_rejects_malformed_loop(expected_message):
    with pytest.raises(VerificationError, match=expected_message):
        verify_loop(MALFORMED_LOOPS[expected_message], PRIMITIVES, 1)


def test_verification_error_names_node_and_prints_loop():
    with pytest.raises(VerificationError, match=r"(?s)IR: %1 applies 'tanh'.*\n  %1: float32\[4\] = tanh %0"):
        verify_loop(LoopIR(carries=[], outputs=[TANH]), primitives=(), invariant_operand_count=0)
