"""The deferred engine: `lax.scan` with the weight gradients computed after the backward loop.

Each weight matmul saves its left operand and attaches a tap (see `rnnlab.tracing.taps`) to its product. The backward
loop returns the taps' cotangents as sequences, so a weight's gradient is one large matmul instead of one per time step.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, jaxpr_as_fun
from jax.tree_util import PyTreeDef

from rnnlab.engines.protocol import LoopRunner, TimeLoop, UnsupportedHandler
from rnnlab.tracing.adjoint import Adjoint, FlatFunction, attach_adjoint
from rnnlab.tracing.equations import Atom, evaluate_equation, get_aval
from rnnlab.tracing.partial_derivatives import compute_partial_vjp, select_by_mask
from rnnlab.tracing.program import StepProgram
from rnnlab.tracing.taps import attach_tap, make_taps
from rnnlab.utils.platform import get_platform
from rnnlab.utils.pytrees import PyTree, is_inexact

GPU_UNROLL_FACTOR = 10  # on a GPU, loop overhead dominates the time of a small step

# These thresholds are near the measured break-even points with `lax.scan` on a CPU.
MIN_SEQUENCE_LENGTH = 16
MAX_BATCH_SIZE = 16  # above it, one time step's weight gradient is already an efficient matmul
MIN_WEIGHT_COUNT = 2**13


class DeferredEngine:
    """The engine that supports every step, and computes each weight gradient in one matmul."""

    def find_rejection_reason(self, loop: TimeLoop) -> str | None:
        """Return the reason that this engine is not expected to be faster than `lax.scan` on `loop`, or None."""
        platform = get_platform()
        if platform == "gpu":
            return None
        if platform != "cpu":
            return f"auto uses this engine only on a CPU or a GPU, and the platform is {platform!r}"
        if loop.sequence_length < MIN_SEQUENCE_LENGTH:
            return f"the sequence length {loop.sequence_length} is below {MIN_SEQUENCE_LENGTH}"
        if loop.program.batch_size > MAX_BATCH_SIZE:
            return f"the batch size {loop.program.batch_size} is above {MAX_BATCH_SIZE}"
        weight_count = loop.program.count_matmul_weights()
        if weight_count < MIN_WEIGHT_COUNT:
            return f"the weight count {weight_count} is below {MIN_WEIGHT_COUNT}"
        return None

    def build_runner(self, loop: TimeLoop, on_unsupported_gradient: UnsupportedHandler) -> LoopRunner:
        """Return the scan with deferred weight gradients. On a GPU, input projections are also hoisted."""
        if get_platform() != "gpu":
            # The projections of a whole sequence would not fit in a CPU's cache, so they stay in the loop.
            return loop.make_runner(_build_deferred_scan(loop.program, loop.sequence_length, unroll=1))

        projection_program, loop_program = _hoist_input_projections(loop.program)
        deferred_scan = _build_deferred_scan(loop_program, loop.sequence_length, GPU_UNROLL_FACTOR)

        def run_projections_and_scan(*inputs: Array) -> list[Array]:
            invariants, _, step_inputs = loop.program.unpack_inputs(inputs)
            project_inputs = jax.vmap(
                lambda step_input: projection_program.evaluate_leaves(invariants + step_input)
            )
            return deferred_scan(*inputs, *project_inputs(step_inputs))

        return loop.make_runner(run_projections_and_scan)


def _hoist_input_projections(program: StepProgram) -> tuple[StepProgram, StepProgram]:
    """Return a program for the prologue's weight matmuls, and a step that takes their products as extra inputs.

    The prologue's other equations are cheap, so the loop recomputes them instead of reading them from memory.
    """
    prologue = program.partition_equations().prologue
    projections = [eqn.outvars[0] for eqn in prologue if program.is_weight_matmul(eqn)]
    loop_eqns = [eqn for eqn in program.eqns if set(projections).isdisjoint(eqn.outvars)]
    projection_program = replace(program, eqns=prologue, state=[], results=list(projections))
    loop_program = replace(program, eqns=loop_eqns, step_input=program.step_input + projections)
    return projection_program, loop_program


def _build_deferred_scan(program: StepProgram, sequence_length: int, unroll: int) -> FlatFunction:
    def build_adjoint(requires_grad: list[bool]) -> Adjoint:
        return _TappedScan(program, sequence_length, unroll, requires_grad).build_adjoint()

    return attach_adjoint(
        reference=program.scan,
        optimized=functools.partial(program.scan, unroll=unroll),
        result_shapes=program.infer_scan_results(sequence_length),
        build_adjoint=build_adjoint,
    )


@dataclass(frozen=True, eq=False)
class _TappedScan:
    """`program.scan` with a tap on the product of every matmul whose weight requires a gradient."""

    program: StepProgram
    sequence_length: int
    unroll: int
    requires_grad: Sequence[bool]

    @functools.cached_property
    def _differentiated_inputs(self) -> list[Atom]:
        return select_by_mask(self.program.inputs, self.requires_grad)

    @functools.cached_property
    def _tapped_matmuls(self) -> list[JaxprEqn]:
        weight_matmuls = filter(self.program.is_weight_matmul, self.program.eqns)
        return [eqn for eqn in weight_matmuls if eqn.invars[1] in self._differentiated_inputs]

    def build_adjoint(self) -> Adjoint:
        """Return the two passes. The forward pass is traced here, because that gives the residuals' shapes."""
        invariants, state, step_input = self.program.unpack_inputs(
            [get_aval(var) for var in self.program.inputs]
        )
        step_inputs: list[ShapedArray] = [
            aval.update(shape=(self.sequence_length, *aval.shape)) for aval in step_input
        ]
        trace_forward = jax.make_jaxpr(self._run_forward, return_shape=True)
        forward_jaxpr, (_, residual_shapes) = trace_forward(*invariants, *state, *step_inputs)
        flat_shapes, residual_tree = jax.tree.flatten(residual_shapes)
        return Adjoint(
            jaxpr_as_fun(forward_jaxpr), flat_shapes, functools.partial(self._run_backward, residual_tree)
        )

    def _run_forward(self, *inputs: Array) -> tuple[list[Array], PyTree]:
        """Return the scan's results, and as residuals its pullback and the tapped matmuls' left operands."""
        taps = make_taps([get_aval(eqn.outvars[0]) for eqn in self._tapped_matmuls], (self.sequence_length,))
        _, pullback, (results, matmul_operands) = compute_partial_vjp(
            self._scan_with_taps, [taps, *inputs], [True, *self.requires_grad], has_aux=True
        )
        return results, (pullback, matmul_operands)

    def _run_backward(
        self,
        residual_tree: PyTreeDef,
        inputs: Sequence[Array],
        residuals: Sequence[Array],
        cotangents: Sequence[Array],
    ) -> list[Array]:
        pullback, matmul_operands = jax.tree.unflatten(residual_tree, residuals)
        tap_cotangents, *gradients = pullback(list(cotangents))
        for eqn, operand, tap_cotangent in zip(
            self._tapped_matmuls, matmul_operands, tap_cotangents, strict=True
        ):
            index = self._differentiated_inputs.index(eqn.invars[1])
            weight_gradient = jnp.einsum(
                "tbk,tbn->kn", operand, tap_cotangent, precision=eqn.params["precision"]
            )
            gradients[index] += weight_gradient.astype(gradients[index].dtype)
        return gradients

    def _scan_with_taps(self, taps: list[Array], *inputs: Array) -> tuple[list[Array], PyTree]:
        """Return the inexact results, and as auxiliary data all results and the tapped matmuls' left operands."""
        invariants, initial_state, step_inputs = self.program.unpack_inputs(inputs)
        final_state, stacked_outputs = jax.lax.scan(
            functools.partial(self._run_step, invariants),
            initial_state,
            (step_inputs, taps),
            unroll=self.unroll,
        )
        outputs, matmul_operands = stacked_outputs
        results = final_state + outputs
        return [result for result in results if is_inexact(result)], (results, matmul_operands)

    def _run_step(
        self,
        invariants: list[Array],
        state: list[Array],
        step_input_and_taps: tuple[list[Array], list[Array]],
    ) -> tuple[list[Array], PyTree]:
        """Return the new state, and the outputs and the tapped matmuls' left operands."""
        step_input, taps = step_input_and_taps
        remaining_taps = iter(taps)
        matmul_operands = []

        def evaluate_with_tap(eqn: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
            if not any(eqn is matmul for matmul in self._tapped_matmuls):
                return evaluate_equation(eqn, operands)
            operand, weight = operands
            matmul_operands.append(operand)
            (product,) = evaluate_equation(eqn, [operand, jax.lax.stop_gradient(weight)])
            return [attach_tap(product, next(remaining_taps))]

        results = self.program.evaluate_leaves(invariants + state + step_input, evaluate_with_tap)
        new_state, outputs = self.program.unpack_results(results)
        return new_state, (outputs, matmul_operands)
