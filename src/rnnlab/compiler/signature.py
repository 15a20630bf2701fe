"""The order of a kernel's arguments and results.

A back end declares one `KernelSignature` for each kernel. Both the caller and the kernel body address arrays by
kind through it, so the order has a single definition.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class BufferKind(enum.Enum):
    """The role of an array that is passed to a kernel or returned by it."""

    LAUNCH_PARAMETERS = enum.auto()  # scalars that are known only when the kernel is called
    INPUT = enum.auto()  # an array that the loop reads
    INITIAL_CARRY = enum.auto()
    WEIGHTS = enum.auto()  # matrices, in the layout that the kernel requires
    RESIDUALS = enum.auto()  # a result of a forward kernel, and an argument of a backward kernel
    FINAL_CARRY = enum.auto()
    OUTPUT = enum.auto()  # an array that the loop writes at every time step
    OUTER_PRODUCT_SUM = enum.auto()
    WORKSPACE = enum.auto()  # temporary memory that XLA allocates


class Buffer(NamedTuple):
    """One array of a kernel: its kind, and its position among the arrays of that kind."""

    kind: BufferKind
    position: int = 0


@dataclass(frozen=True)
class KernelSignature:
    """The number of arguments and results of each kind. The order of the keys is the order of the arrays."""

    argument_counts: Mapping[BufferKind, int]
    result_counts: Mapping[BufferKind, int]

    @property
    def arguments(self) -> list[Buffer]:
        """The arguments, in order."""
        return _list_buffers(self.argument_counts)

    @property
    def results(self) -> list[Buffer]:
        """The results, in order."""
        return _list_buffers(self.result_counts)

    @property
    def buffers(self) -> list[Buffer]:
        """The arguments followed by the results, which is the order in which the kernel body receives them."""
        return self.arguments + self.results

    def flatten_arguments(self, groups: Mapping[BufferKind, Sequence[T]]) -> list[T]:
        """Return the values in `groups` in argument order. Kinds that are not arguments are ignored."""
        return _flatten_groups(self.argument_counts, groups)

    def flatten_results(self, groups: Mapping[BufferKind, Sequence[T]]) -> list[T]:
        """Return the values in `groups` in result order. Kinds that are not results are ignored."""
        return _flatten_groups(self.result_counts, groups)

    def group_results(self, values: Sequence[T]) -> dict[BufferKind, list[T]]:
        """Group one value for each result by kind. Every other kind has an empty list."""
        return _group_values(self.results, values)

    def group_buffers(self, values: Sequence[T]) -> dict[BufferKind, list[T]]:
        """Group one value for each of `buffers` by kind. Every other kind has an empty list."""
        return _group_values(self.buffers, values)


def _list_buffers(counts: Mapping[BufferKind, int]) -> list[Buffer]:
    return [Buffer(kind, position) for kind, count in counts.items() for position in range(count)]


def _flatten_groups(counts: Mapping[BufferKind, int], groups: Mapping[BufferKind, Sequence[T]]) -> list[T]:
    values: list[T] = []
    for kind, count in counts.items():
        if len(groups[kind]) != count:
            raise ValueError(
                f"The kernel signature has {count} buffers of kind {kind.name}, got {len(groups[kind])}."
            )
        values.extend(groups[kind])
    return values


def _group_values(buffers: Sequence[Buffer], values: Sequence[T]) -> dict[BufferKind, list[T]]:
    groups: dict[BufferKind, list[T]] = {kind: [] for kind in BufferKind}
    for buffer, value in zip(buffers, values, strict=True):
        groups[buffer.kind].append(value)
    return groups
