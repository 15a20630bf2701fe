"""The assignment of a loop's values to memory. Every buffer has one row of bytes for each example of a tile."""

import enum
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rnnlab.compiler.cpu.targets import CACHE_LINE_BYTES
from rnnlab.compiler.cpu.tiling import round_up_to_multiple
from rnnlab.compiler.ir import (
    Concat,
    Input,
    InputKind,
    LoopIR,
    Node,
    Reduce,
    Slice,
    WeightMatmul,
    list_segments,
)
from rnnlab.compiler.signature import Buffer, BufferKind


class LocalBuffer(enum.Enum):
    """A buffer that is not a separate kernel argument or result, and whose address the kernel computes."""

    CARRIES = enum.auto()  # in the workspace; swaps with NEXT_CARRIES after each time step
    NEXT_CARRIES = enum.auto()
    SCRATCH = enum.auto()  # in the workspace; values that one stage passes to another
    SUM_OPERANDS = enum.auto()  # in the workspace; one chunk of the outer product sums' operands
    NEXT_RESIDUALS = enum.auto()  # the residuals of the next time step


BufferId = Buffer | LocalBuffer

RESIDUALS = Buffer(BufferKind.RESIDUALS)


class BufferSlice(NamedTuple):
    """The bytes that start at `offset` in each row of a buffer."""

    buffer: BufferId
    offset: int = 0

    def skip_columns(self, column_count: int, node: Node) -> "BufferSlice":
        """Return the slice that starts `column_count` elements of the dtype of `node` later."""
        return BufferSlice(self.buffer, self.offset + column_count * get_element_bytes(node))


class Store(NamedTuple):
    """A write of `node` to `destination` by an elementwise stage."""

    node: Node
    destination: BufferSlice


def get_element_bytes(node: Node) -> int:
    """Return the size of one column of `node`."""
    return np.dtype(node.dtype).itemsize


def get_row_bytes(node: Node) -> int:
    """Return the size of `node` for one example."""
    return node.width * get_element_bytes(node)


class BufferAssignment:
    """The locations of a loop's nodes.

    Attributes:
        inputs: The nodes that are read from the kernel's `INPUT` arguments, in argument order.
        locations: For each node in memory, the slice from which it is read.
        stores: The writes that elementwise stages must perform at every time step.
    """

    def __init__(self, loop: LoopIR) -> None:
        """Assign locations to the residuals, the carries and the inputs of `loop`."""
        self._loop = loop
        self._allocated_bytes: dict[BufferId, int] = defaultdict(int)
        self.stores: list[Store] = []
        self.locations = {node: self.allocate_slice(RESIDUALS, node) for node in loop.residuals}
        for carry in loop.carries:
            if carry.input not in self.locations:
                self.locations[carry.input] = self.allocate_slice(LocalBuffer.CARRIES, carry.input)
        self.inputs = [node for node in loop.nodes if isinstance(node, Input) and node not in self.locations]
        for position, node in enumerate(self.inputs):
            self.locations[node] = BufferSlice(Buffer(BufferKind.INPUT, position))

    def allocate_slice(self, buffer: BufferId, node: Node) -> BufferSlice:
        """Reserve whole cache lines for `node` at the end of each row of `buffer`."""
        location = BufferSlice(buffer, self._allocated_bytes[buffer])
        self._allocated_bytes[buffer] += round_up_to_multiple(get_row_bytes(node), CACHE_LINE_BYTES)
        return location

    def add_write(self, node: Node, destination: BufferSlice, is_padded: bool = True) -> None:
        """Schedule a write of `node` to `destination`, which becomes its location if it has none.

        A matmul stores whole vector registers, so it can write only to a destination that `is_padded` to whole cache
        lines. For any other destination, its result is copied.
        """
        if isinstance(node, WeightMatmul) and is_padded and node not in self.locations:
            self.locations[node] = destination
        elif isinstance(node, Concat):
            for segment in list_segments(node):
                self.add_write(
                    segment.node, destination.skip_columns(segment.start, segment.node), is_padded=False
                )
        else:
            self.stores.append(Store(node, destination))
        if not isinstance(node, WeightMatmul | Reduce | Slice):
            self.locations.setdefault(node, destination)

    def ensure_location(self, node: Node) -> BufferSlice:
        """Return the slice from which `node` is read, allocating one in the scratch buffer if it has none."""
        if isinstance(node, Slice):
            return self.ensure_location(node.operands[0]).skip_columns(node.start, node)
        if node not in self.locations:
            location = self.allocate_slice(LocalBuffer.SCRATCH, node)
            if isinstance(node, Reduce):
                self.locations[node] = location
            else:
                self.add_write(node, location)
        return self.locations[node]

    def compute_row_strides(self) -> dict[BufferId, int]:
        """Return the distance in bytes between consecutive rows, for every buffer that has rows."""
        strides: dict[BufferId, int] = {}
        padded_buffers: list[BufferId] = [
            LocalBuffer.CARRIES,
            LocalBuffer.SCRATCH,
            LocalBuffer.SUM_OPERANDS,
            RESIDUALS,
        ]
        for buffer in padded_buffers:
            # With an odd number of cache lines, rows do not compete for the same few cache sets.
            line_count = self._allocated_bytes[buffer] // CACHE_LINE_BYTES
            strides[buffer] = (line_count | 1) * CACHE_LINE_BYTES
        strides[LocalBuffer.NEXT_CARRIES] = strides[LocalBuffer.CARRIES]
        strides[LocalBuffer.NEXT_RESIDUALS] = strides[RESIDUALS]

        for position, node in enumerate(self.inputs):
            is_shared = node.kind is InputKind.SHARED_INVARIANT
            strides[Buffer(BufferKind.INPUT, position)] = 0 if is_shared else get_row_bytes(node)
        for position, carry in enumerate(self._loop.carries):
            strides[Buffer(BufferKind.INITIAL_CARRY, position)] = get_row_bytes(carry.input)
            strides[Buffer(BufferKind.FINAL_CARRY, position)] = get_row_bytes(carry.input)
        for position, output in enumerate(self._loop.outputs):
            strides[Buffer(BufferKind.OUTPUT, position)] = get_row_bytes(output)
        return strides
