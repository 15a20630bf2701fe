"""The division of a time step into stages, and their order.

Stages communicate through memory, and are grouped into numbered phases. A phase runs its elementwise stages first,
one for each width, and then its matmuls and reductions.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnlab.compiler.cpu.buffers import RESIDUALS, BufferAssignment, BufferId, BufferSlice, LocalBuffer, Store
from rnnlab.compiler.ir import (
    Broadcast,
    Concat,
    Constant,
    Elementwise,
    Input,
    LoopIR,
    Node,
    Reduce,
    Slice,
    WeightMatmul,
)
from rnnlab.compiler.signature import Buffer, BufferKind


class ElementwiseStage(NamedTuple):
    """One loop over columns. It loads the nodes in `sources`, and computes any others that `stores` need."""

    stores: Sequence[Store]
    sources: Mapping[Node, BufferSlice]


class MatmulStage(NamedTuple):
    """A matmul, with the locations of its operands and its result."""

    node: WeightMatmul
    operands: Sequence[BufferSlice]
    result: BufferSlice


class ReduceStage(NamedTuple):
    """A reduction, with the locations of its operand and its result."""

    node: Reduce
    operand: BufferSlice
    result: BufferSlice


Stage = ElementwiseStage | MatmulStage | ReduceStage


@dataclass(frozen=True)
class Schedule:
    """The stages of a loop and the layout of their buffers.

    Attributes:
        inputs: The nodes that are read from the kernel's `INPUT` arguments, in argument order.
        entry_stages: Copy the initial carries in, before the first time step.
        step_stages: Compute one time step.
        exit_stages: Copy the final carries out, after the last time step.
        sum_operands: The locations of the two operands of each outer product sum.
        row_strides: The distance in bytes between consecutive rows of each buffer.
    """

    inputs: Sequence[Input]
    entry_stages: Sequence[Stage]
    step_stages: Sequence[Stage]
    exit_stages: Sequence[Stage]
    sum_operands: Sequence[tuple[BufferSlice, BufferSlice]]
    row_strides: Mapping[BufferId, int]


def build_schedule(loop: LoopIR) -> Schedule:
    """Assign the values of `loop` to buffers, and its operations to stages."""
    assignment = BufferAssignment(loop)

    def add_sum_operand(node: Node) -> BufferSlice:
        location = assignment.allocate_slice(LocalBuffer.SUM_OPERANDS, node)
        assignment.add_write(node, location)
        return location

    # These writes come first, because other stages read a node from the destination of its first write.
    sum_operands = [(add_sum_operand(lhs), add_sum_operand(rhs)) for lhs, rhs in loop.outer_product_sums]

    entry_stages = []
    exit_stages = []
    for position, carry in enumerate(loop.carries):
        location = assignment.locations[carry.input]
        next_buffer = LocalBuffer.NEXT_RESIDUALS if location.buffer == RESIDUALS else LocalBuffer.NEXT_CARRIES
        assignment.add_write(carry.update, BufferSlice(next_buffer, location.offset))
        initial_location = BufferSlice(Buffer(BufferKind.INITIAL_CARRY, position))
        final_location = BufferSlice(Buffer(BufferKind.FINAL_CARRY, position))
        entry_stages.append(_make_copy_stage(carry.input, initial_location, location))
        exit_stages.append(_make_copy_stage(carry.input, location, final_location))
    for position, node in enumerate(loop.outputs):
        assignment.add_write(node, BufferSlice(Buffer(BufferKind.OUTPUT, position)), is_padded=False)

    step_stages = _StepScheduler(loop, assignment).build_stages()
    row_strides = assignment.compute_row_strides()
    return Schedule(assignment.inputs, entry_stages, step_stages, exit_stages, sum_operands, row_strides)


def _make_copy_stage(node: Node, source: BufferSlice, destination: BufferSlice) -> ElementwiseStage:
    return ElementwiseStage([Store(node, destination)], {node: source})


class _StepScheduler:
    """Assigns the operations of one time step to phases."""

    def __init__(self, loop: LoopIR, assignment: BufferAssignment) -> None:
        loaded_nodes = [
            node for node in loop.nodes if isinstance(node, Input) or node in loop.loaded_residuals
        ]
        self._assignment = assignment
        # For each node, the first phase in which an elementwise stage has its value, and in which it can be in memory.
        self._value_phases = dict.fromkeys(loaded_nodes, 0)
        self._memory_phases = dict.fromkeys(loaded_nodes, 0)
        self._computed_nodes = [node for node in loop.nodes if node not in self._value_phases]
        # For each node, the phases whose elementwise stages use it.
        self._use_phases: dict[Node, set[int]] = defaultdict(set)
        self._stages_by_phase: dict[int, list[Stage]] = defaultdict(list)

    def build_stages(self) -> list[Stage]:
        """Return the stages in execution order."""
        for node in self._computed_nodes:
            self._assign_earliest_phase(node)
        self._delay_elementwise_nodes()
        self._add_elementwise_stages()
        return [stage for phase in sorted(self._stages_by_phase) for stage in self._stages_by_phase[phase]]

    def _assign_earliest_phase(self, node: Node) -> None:
        """Find the first phase for `node`, and assign a location to each operand that it must read from memory."""
        operand_phases = self._value_phases if isinstance(node, Elementwise | Concat) else self._memory_phases
        phase = max((operand_phases[operand] for operand in node.operands), default=0)
        self._value_phases[node] = phase + 1 if isinstance(node, WeightMatmul | Reduce | Concat) else phase
        self._memory_phases[node] = phase if isinstance(node, Slice) else phase + 1

        ensure_location = self._assignment.ensure_location
        match node:
            case WeightMatmul():
                operands = [ensure_location(operand) for operand in node.operands]
                self._stages_by_phase[phase].append(MatmulStage(node, operands, ensure_location(node)))
            case Reduce():
                stage = ReduceStage(node, ensure_location(node.operands[0]), ensure_location(node))
                self._stages_by_phase[phase].append(stage)
            case Broadcast():
                ensure_location(node.operands[0])
            case Elementwise():
                for operand in node.operands:
                    if isinstance(operand, Concat):
                        ensure_location(operand)

    def _delay_elementwise_nodes(self) -> None:
        """Compute each elementwise node in the first phase that uses it, and store it if a later phase uses it too."""
        for store in self._assignment.stores:
            self._use_phases[store.node].add(self._value_phases[store.node])
        for node in reversed(self._computed_nodes):
            if not isinstance(node, Elementwise):
                continue
            self._value_phases[node] = min(self._use_phases[node])
            if len(self._use_phases[node]) > 1:
                self._assignment.ensure_location(node)
            for operand in node.operands:
                self._use_phases[operand].add(self._value_phases[node])

    def _add_elementwise_stages(self) -> None:
        stores_by_phase_and_width: dict[tuple[int, int], list[Store]] = defaultdict(list)
        for store in self._assignment.stores:
            stores_by_phase_and_width[self._value_phases[store.node], store.node.width].append(store)
        for (phase, _), stores in stores_by_phase_and_width.items():
            self._stages_by_phase[phase].insert(0, ElementwiseStage(stores, self._find_sources(phase)))

    def _find_sources(self, phase: int) -> dict[Node, BufferSlice]:
        """Return the nodes that the elementwise stages of `phase` load instead of computing."""
        sources: dict[Node, BufferSlice] = {}
        for node, use_phases in self._use_phases.items():
            if isinstance(node, Broadcast):
                sources[node] = self._assignment.ensure_location(node.operands[0])
            elif isinstance(node, Elementwise):
                if self._value_phases[node] < phase and node in self._assignment.locations:
                    sources[node] = self._assignment.locations[node]
            elif not isinstance(node, Constant) and min(use_phases) <= phase:
                sources[node] = self._assignment.ensure_location(node)
        return sources
