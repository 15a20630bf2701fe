"""The addresses of a tile's rows at one time step."""

from collections.abc import Mapping
from dataclasses import dataclass

from rnnlab.compiler.cpu.buffers import BufferId, BufferSlice
from rnnlab.compiler.cpu.llvm_value import Value


@dataclass(frozen=True)
class TileView:
    """The memory on which the stages of one tile operate at one time step.

    Attributes:
        row_count: The number of rows in the tile.
        pointers: The address of each buffer. In a buffer that has rows, it is that of the tile's first row.
        row_strides: The distance in bytes between consecutive rows of each buffer.
        prefetch_offsets: For each buffer that is worth prefetching, the distance in bytes to the next time step.
    """

    row_count: Value
    pointers: Mapping[BufferId, Value]
    row_strides: Mapping[BufferId, int]
    prefetch_offsets: Mapping[BufferId, int]

    def emit_row_address(self, location: BufferSlice, row: Value) -> Value:
        """Emit the address of `location` in the tile's row with the index `row`."""
        return self.pointers[location.buffer].add_offset(
            row * self.row_strides[location.buffer] + location.offset
        )
