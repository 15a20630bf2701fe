"""The interface between the compiler's front end and a back end."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from rnnlab.compiler.ir import Input, InputKind, LoopIR
from rnnlab.compiler.lowering.values import InvariantOperand
from rnnlab.tracing.program import StepProgram


@dataclass(frozen=True, eq=False)
class LoweredStep:
    """A step in kernel IR.

    Attributes:
        program: The traced step.
        invariant_operands: The weight matrices and invariant inputs, in the order in which nodes index them.
        forward: The forward pass.
    """

    program: StepProgram
    invariant_operands: Sequence[InvariantOperand]
    forward: LoopIR


@dataclass(frozen=True, eq=False)
class LoopArguments:
    """The arrays on which a compiled loop runs.

    Attributes:
        invariant_operands: The weight matrices and invariant inputs of the lowered step.
        invariants: The values of the program's loop invariants.
        inputs: The arrays of each kind that is not invariant, in the shapes that the step uses. A sequence has a
            leading time axis, and a carried input has its initial value.
        residuals: For a backward loop, the residuals that the forward loop returned.
    """

    invariant_operands: Sequence[InvariantOperand]
    invariants: Sequence[Array]
    inputs: Mapping[InputKind, Sequence[Array]]
    residuals: Sequence[Array] = ()

    def compute_invariant_operand(self, index: int) -> Array:
        """Compute the invariant operand at `index`, as a matrix."""
        return self.invariant_operands[index].compute_matrix(self.invariants)

    def read_input(self, node: Input) -> Array:
        """Return the array for `node`, in the node's dtype."""
        if node.kind.is_invariant:
            return jnp.asarray(self.compute_invariant_operand(node.index), node.dtype)
        return jnp.asarray(self.inputs[node.kind][node.index], node.dtype)


class LoopResults(NamedTuple):
    """The arrays that a compiled loop returns, in the order of the fields of its `LoopIR`.

    Attributes:
        final_carries: `[B, width]` each.
        outputs: `[T, B, width]` each.
        outer_product_sums: `[lhs.width, rhs.width]` each.
        residuals: For a forward loop, arrays in a layout that the back end chooses.
    """

    final_carries: list[Array]
    outputs: list[Array]
    outer_product_sums: list[Array]
    residuals: list[Array]


class CompiledLoop(Protocol):
    """One pass over time, as a function that JAX can trace and `vmap`."""

    @property
    def residual_shapes(self) -> list[ShapeDtypeStruct]:
        """The shapes and dtypes of the residuals that a forward loop returns."""

    def __call__(self, arguments: LoopArguments) -> LoopResults:
        """Run the loop on `arguments`."""


class Backend(Protocol):
    """A code generator for one kind of device."""

    @property
    def lowering_platform(self) -> str:
        """The XLA platform on which the kernels run: one of `rnnlab.tracing.adjoint.LOWERING_PLATFORMS`."""

    @property
    def primitives(self) -> Collection[str]:
        """The names of the elementwise JAX primitives that the back end implements."""

    def validate_device(self) -> None:
        """Raise `UnsupportedError` if the kernels cannot run on this machine."""

    def compile_loop(self, step: LoweredStep, loop: LoopIR, sequence_length: int) -> CompiledLoop:
        """Compile `loop`, which is the verified forward or backward pass of `step`.

        Raises:
            UnsupportedError: If the loop exceeds a limit of the back end. It must be raised here and not when the
                result is called, so that the engine "auto" can fall back.
        """
