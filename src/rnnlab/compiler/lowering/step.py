"""Lowering of a traced step to a forward loop."""

from collections.abc import Sequence

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.ir import InputKind, LoopIR
from rnnlab.compiler.lowering.context import LoweringContext
from rnnlab.compiler.lowering.interpreter import lower_equations
from rnnlab.compiler.lowering.invariants import make_program_invariant
from rnnlab.compiler.lowering.values import Value
from rnnlab.tracing.equations import get_aval
from rnnlab.tracing.program import StepProgram


def lower_step(context: LoweringContext, program: StepProgram) -> LoopIR:
    """Lower `program` into the graph of `context`, and return its forward loop."""
    inputs = dict(zip(program.inputs, make_step_inputs(context, program), strict=True))
    results = lower_equations(context, program.eqns, inputs, program.results)
    return build_forward_loop(context, program, results)


def make_step_inputs(context: LoweringContext, program: StepProgram) -> list[Value]:
    """Return a value for each of `program.inputs`."""
    invariants = [
        make_program_invariant(index, get_aval(var)) for index, var in enumerate(program.loop_invariants)
    ]
    state = context.make_inputs(InputKind.STATE, [get_aval(var) for var in program.state])
    step_input = context.make_inputs(InputKind.STEP_INPUT, [get_aval(var) for var in program.step_input])
    return [*invariants, *state, *step_input]


def build_forward_loop(context: LoweringContext, program: StepProgram, results: Sequence[Value]) -> LoopIR:
    """Return the forward loop, given a lowered value for each of `program.results`."""
    for old_leaf, new_leaf in zip(
        map(get_aval, program.state), map(get_aval, program.new_state), strict=False
    ):
        if old_leaf.shape != new_leaf.shape or old_leaf.dtype != new_leaf.dtype:
            raise UnsupportedError(f"a state whose type changes from {old_leaf} to {new_leaf}")
    new_state, outputs = program.unpack_results(results)
    carries = context.make_carries(InputKind.STATE, new_state)
    return LoopIR(carries, [context.get_result_node(output) for output in outputs])
