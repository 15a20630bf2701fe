"""Reverse-mode differentiation of a step, and the passes that optimize the resulting backward loop.

JAX differentiates the step itself, so custom derivative rules apply and the IR needs no derivative rules.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
from jax import Array

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.graph import Graph
from rnnlab.compiler.ir import Carry, InputKind, LoopIR, Node, OuterProductSum, WeightMatmul, list_segments
from rnnlab.compiler.lowering.context import LoweringContext
from rnnlab.compiler.lowering.interpreter import lower_jaxpr
from rnnlab.compiler.lowering.step import build_forward_loop, make_step_inputs
from rnnlab.compiler.lowering.values import Value, VaryingValue
from rnnlab.tracing.equations import get_aval
from rnnlab.tracing.partial_derivatives import compute_partial_vjp
from rnnlab.tracing.program import StepProgram
from rnnlab.utils.pytrees import is_inexact


class DifferentiatedStep(NamedTuple):
    """A step and its VJP, lowered but not yet simplified.

    Attributes:
        forward: The forward pass.
        backward: The backward pass. It carries the cotangents of the state's inexact leaves, followed by an
            accumulator for each `VaryingValue` in `invariant_cotangents`. Its outputs are the cotangents of the step
            inputs that require a gradient.
        invariant_cotangents: One time step's cotangent for each loop invariant that requires a gradient.
    """

    forward: LoopIR
    backward: LoopIR
    invariant_cotangents: list[Value]


class SumSlice(NamedTuple):
    """The rows of a merged outer product sum that hold one of the original sums."""

    sum_index: int
    rows: slice


def differentiate_step(
    context: LoweringContext, program: StepProgram, requires_grad: Sequence[bool]
) -> DifferentiatedStep:
    """Lower the step and its VJP into the graph of `context`.

    Args:
        context: An unused lowering context.
        program: The traced step.
        requires_grad: A flag for each of `program.inputs`. Inexact leaves of the state are differentiated regardless,
            because the gradient flows through them to earlier time steps.
    """
    invariant_mask, _, step_input_mask = program.unpack_inputs(requires_grad)
    state_mask = [is_inexact(get_aval(var)) for var in program.state]
    inexact_results = [get_aval(atom) for atom in program.results if is_inexact(get_aval(atom))]
    inexact_state_count = sum(state_mask)

    inputs = make_step_inputs(context, program)
    state_cotangents = context.make_inputs(InputKind.STATE_COTANGENT, inexact_results[:inexact_state_count])
    output_cotangents = context.make_inputs(InputKind.OUTPUT_COTANGENT, inexact_results[inexact_state_count:])

    def run_step(*arrays: Array) -> tuple[list[Array], list[Array]]:
        results = program.evaluate_leaves(arrays)
        return [result for result in results if is_inexact(result)], results

    def run_step_and_vjp(
        arrays: list[Array], cotangents: list[Array]
    ) -> tuple[list[Array], tuple[Array, ...]]:
        mask = invariant_mask + state_mask + step_input_mask
        _, pullback, results = compute_partial_vjp(run_step, arrays, mask, has_aux=True)
        return results, pullback(cotangents)

    closed_jaxpr = jax.make_jaxpr(run_step_and_vjp)(
        [get_aval(var) for var in program.inputs], inexact_results
    )
    values = iter(lower_jaxpr(context, closed_jaxpr, [*inputs, *state_cotangents, *output_cotangents]))
    results = list(itertools.islice(values, len(program.results)))
    invariant_cotangents = list(itertools.islice(values, sum(invariant_mask)))
    previous_state_cotangents = list(itertools.islice(values, inexact_state_count))
    step_input_cotangents = list(values)

    forward = build_forward_loop(context, program, results)
    carries = context.make_carries(InputKind.STATE_COTANGENT, previous_state_cotangents)
    carries += _make_accumulators(context.graph, invariant_cotangents)
    outputs = [context.get_result_node(cotangent) for cotangent in step_input_cotangents]
    backward = LoopIR(carries, outputs, context.outer_product_sums, is_backward=True)
    return DifferentiatedStep(forward, backward, invariant_cotangents)


def _make_accumulators(graph: Graph, invariant_cotangents: Sequence[Value]) -> list[Carry]:
    """Return a carry that sums over time for each cotangent that the step does not sum over the batch."""
    accumulators: list[Carry] = []
    for cotangent in invariant_cotangents:
        if isinstance(cotangent, VaryingValue):
            term = cotangent.node
            accumulator = graph.add_input(InputKind.ACCUMULATOR, len(accumulators), term.width, term.dtype)
            accumulators.append(
                Carry(accumulator, graph.add_elementwise("add", [accumulator, term], term.dtype))
            )
        elif not cotangent.depends_on_sums and cotangent.constant != 0:
            raise UnsupportedError(
                f"a custom gradient of shape {cotangent.shape} that is independent of its cotangent"
            )
    return accumulators


def merge_outer_product_sums(backward: LoopIR) -> tuple[LoopIR, list[SumSlice]]:
    """Merge the sums that share a right operand, by concatenating their left operands.

    Returns:
        The new loop, and the location of each original sum in its sums.
    """
    # Widths with the largest power-of-two factor come first, so that their offsets stay aligned.
    distinct_sums = dict.fromkeys(backward.outer_product_sums)
    lhs_groups: dict[Node, list[Node]] = {}
    for lhs, rhs in sorted(distinct_sums, key=lambda pair: -_get_alignment(pair.lhs.width)):
        lhs_groups.setdefault(rhs, []).append(lhs)

    graph = Graph()
    merged_sums: list[OuterProductSum] = []
    slices = {}
    for rhs, lhs_group in lhs_groups.items():
        start = 0
        for lhs in lhs_group:
            slices[OuterProductSum(lhs, rhs)] = SumSlice(len(merged_sums), slice(start, start + lhs.width))
            start += lhs.width
        segment_nodes = [segment.node for lhs in lhs_group for segment in list_segments(lhs)]
        merged_sums.append(OuterProductSum(graph.add_concat(segment_nodes), rhs))
    sum_slices = [slices[original_sum] for original_sum in backward.outer_product_sums]
    return replace(backward, outer_product_sums=merged_sums), sum_slices


def _get_alignment(width: int) -> int:
    """Return the largest power of two that divides `width`."""
    return width & -width


def assign_residuals(forward: LoopIR, backward: LoopIR) -> tuple[LoopIR, LoopIR]:
    """Return both loops with their residuals set: the matmuls and states of `forward` that `backward` needs.

    The backward pass recomputes all other nodes, which costs less than reading them from memory.
    """
    candidates: list[Node] = [node for node in forward.nodes if isinstance(node, WeightMatmul)]
    candidates += [carry.input for carry in forward.carries]
    residuals = [node for node in replace(backward, residuals=candidates).nodes if node in candidates]
    return replace(forward, residuals=residuals), replace(backward, residuals=residuals)
