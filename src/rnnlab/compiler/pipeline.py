"""The compiler's entry points: lower, simplify, verify, call the back end, and adapt the result to JAX's arrays."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from rnnlab.compiler.autodiff import SumSlice, assign_residuals, differentiate_step, merge_outer_product_sums
from rnnlab.compiler.backend import Backend, CompiledLoop, LoopArguments, LoopResults, LoweredStep
from rnnlab.compiler.ir import InputKind, LoopIR
from rnnlab.compiler.lowering.context import LoweringContext
from rnnlab.compiler.lowering.step import lower_step
from rnnlab.compiler.lowering.values import Value, VaryingValue
from rnnlab.compiler.simplify import simplify_loops
from rnnlab.compiler.verifier import verify_loop
from rnnlab.tracing.adjoint import Adjoint, FlatFunction
from rnnlab.tracing.equations import get_aval
from rnnlab.tracing.partial_derivatives import select_by_mask
from rnnlab.tracing.program import StepProgram
from rnnlab.utils.pytrees import is_inexact


@dataclass(frozen=True, eq=False)
class LoweredAdjoint(LoweredStep):
    """A step and its backward pass in kernel IR.

    Attributes:
        backward: The backward pass. See `DifferentiatedStep`.
        requires_grad: A flag for each of `program.inputs`.
        invariant_cotangents: See `DifferentiatedStep`.
        sum_slices: The location in the sums of `backward` of each sum that `invariant_cotangents` index.
    """

    backward: LoopIR
    requires_grad: Sequence[bool]
    invariant_cotangents: Sequence[Value]
    sum_slices: Sequence[SumSlice]


def build_forward_ir(program: StepProgram, primitives: Collection[str]) -> LoweredStep:
    """Return the verified IR of `program`, for a back end that implements the elementwise `primitives`."""
    context = LoweringContext(program.batch_size, primitives)
    (forward,) = simplify_loops(context.graph, [lower_step(context, program)])
    verify_loop(forward, primitives, len(context.invariant_operands))
    return LoweredStep(program, context.invariant_operands, forward)


def build_adjoint_ir(
    program: StepProgram, primitives: Collection[str], requires_grad: Sequence[bool]
) -> LoweredAdjoint:
    """Return the verified IR of both passes, for the gradients of the inputs that `requires_grad` selects."""
    context = LoweringContext(program.batch_size, primitives)
    step = differentiate_step(context, program, requires_grad)
    forward, backward = simplify_loops(context.graph, [step.forward, step.backward])
    backward, sum_slices = merge_outer_product_sums(backward)
    forward, backward = assign_residuals(forward, backward)
    for loop in (forward, backward):
        verify_loop(loop, primitives, len(context.invariant_operands))
    return LoweredAdjoint(
        program=program,
        invariant_operands=context.invariant_operands,
        forward=forward,
        backward=backward,
        requires_grad=requires_grad,
        invariant_cotangents=step.invariant_cotangents,
        sum_slices=sum_slices,
    )


def compile_forward(program: StepProgram, backend: Backend, sequence_length: int) -> FlatFunction:
    """Compile an equivalent of `program.scan`.

    Raises:
        UnsupportedError: If the step cannot be compiled for `backend`.
    """
    step = build_forward_ir(program, backend.primitives)
    forward_loop = backend.compile_loop(step, step.forward, sequence_length)

    def run_forward(*inputs: Array) -> list[Array]:
        results, _ = _run_forward(step, forward_loop, sequence_length, inputs)
        return results

    return run_forward


def compile_adjoint(
    program: StepProgram, backend: Backend, sequence_length: int, requires_grad: Sequence[bool]
) -> Adjoint:
    """Compile the passes that differentiate `program.scan` with respect to the inputs that `requires_grad` selects.

    Raises:
        UnsupportedError: If the step or its derivative cannot be compiled for `backend`.
    """
    step = build_adjoint_ir(program, backend.primitives, requires_grad)
    forward_loop = backend.compile_loop(step, step.forward, sequence_length)
    backward_loop = backend.compile_loop(step, step.backward, sequence_length)

    def run_forward(*inputs: Array) -> list[Array]:
        results, residuals = _run_forward(step, forward_loop, sequence_length, inputs)
        return results + residuals

    return Adjoint(
        run_forward, forward_loop.residual_shapes, functools.partial(_run_backward, step, backward_loop)
    )


def _run_forward(
    step: LoweredStep, loop: CompiledLoop, sequence_length: int, inputs: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """Return the results of `step.program.scan`, and the residuals."""
    invariants, state, step_inputs = step.program.unpack_inputs(inputs)
    inputs_by_kind = {InputKind.STATE: state, InputKind.STEP_INPUT: step_inputs}
    loop_results = loop(LoopArguments(step.invariant_operands, invariants, inputs_by_kind))
    flat_results = loop_results.final_carries + loop_results.outputs
    result_shapes = step.program.infer_scan_results(sequence_length)
    results = [array.reshape(result.shape) for array, result in zip(flat_results, result_shapes, strict=True)]
    return results, loop_results.residuals


def _run_backward(
    step: LoweredAdjoint,
    loop: CompiledLoop,
    inputs: Sequence[Array],
    residuals: Sequence[Array],
    cotangents: Sequence[Array],
) -> list[Array]:
    """Return the gradients of the inputs that require one."""
    program = step.program
    invariants, state, step_inputs = program.unpack_inputs(inputs)
    state_count = len(step.backward.sequential_carries)
    accumulators = [carry.input for carry in step.backward.carries[state_count:]]
    inputs_by_kind = {
        InputKind.STATE: state,
        InputKind.STEP_INPUT: step_inputs,
        InputKind.STATE_COTANGENT: cotangents[:state_count],
        InputKind.OUTPUT_COTANGENT: cotangents[state_count:],
        InputKind.ACCUMULATOR: [
            jnp.zeros((program.batch_size, *node.shape), node.dtype) for node in accumulators
        ],
    }
    results = loop(LoopArguments(step.invariant_operands, invariants, inputs_by_kind, residuals))

    _, state_mask, _ = program.unpack_inputs(step.requires_grad)
    inexact_state_mask = select_by_mask(state_mask, [is_inexact(get_aval(var)) for var in program.state])
    gradients = _compute_invariant_gradients(step, invariants, results)
    gradients += select_by_mask(results.final_carries[:state_count], inexact_state_mask)
    gradients += results.outputs
    differentiated_inputs = select_by_mask(inputs, step.requires_grad)
    return [
        gradient.reshape(value.shape)
        for gradient, value in zip(gradients, differentiated_inputs, strict=True)
    ]


def _compute_invariant_gradients(
    step: LoweredAdjoint, invariants: Sequence[Array], results: LoopResults
) -> list[Array]:
    sums = [results.outer_product_sums[sum_index][rows] for sum_index, rows in step.sum_slices]
    accumulators = iter(results.final_carries[len(step.backward.sequential_carries) :])
    gradients = []
    for cotangent in step.invariant_cotangents:
        if isinstance(cotangent, VaryingValue):
            gradients.append(cotangent.restore_shape(next(accumulators)))
        else:
            gradients.append(cotangent.compute_array(invariants, sums))
    return gradients
