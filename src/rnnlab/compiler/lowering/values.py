"""Lowered jaxpr values: `VaryingValue`, computed in the kernel, and `InvariantValue`, computed outside the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.typing import DTypeLike

from rnnlab.compiler.ir import Node


class VaryingValue(NamedTuple):
    """An array that changes between time steps, and that the kernel computes.

    Attributes:
        node: One example's elements, flattened in row-major order.
        shape: The array's shape, with length 1 for the batch axis.
        batch_axis: The index of the batch axis, or None if the batch size is 1.
    """

    node: Node
    shape: tuple[int, ...]
    batch_axis: int | None

    def make_column_indices(self) -> np.ndarray:
        """Return an array of shape `self.shape` that gives each element's column in `node`."""
        return np.arange(self.node.width).reshape(self.shape)

    def restore_shape(self, rows: Array) -> Array:
        """Convert `rows`, the value of `node` as `[B, width]`, to the array's original shape."""
        axis = self.batch_axis
        if axis is None:
            return rows.reshape(self.shape)
        return jnp.moveaxis(rows.reshape(-1, *self.shape[:axis], *self.shape[axis + 1 :]), 0, axis)


@dataclass(frozen=True, eq=False)
class InvariantValue:
    """An array that XLA computes outside the loop.

    Attributes:
        compute_array: Maps the values of the loop invariants and of the outer product sums to the array.
        shape: The array's shape.
        dtype: The array's dtype.
        constant: The value of every element, if it is known at compile time.
        depends_on_sums: Whether the array reads an outer product sum, and so is available only after the loop.
    """

    compute_array: Callable[[Sequence[Array], Sequence[Array]], Array]
    shape: tuple[int, ...]
    dtype: DTypeLike
    constant: float | None = None
    depends_on_sums: bool = False


Value = VaryingValue | InvariantValue


class InvariantOperand(NamedTuple):
    """An invariant value that the kernel reads, and the function that arranges it as a matrix."""

    value: InvariantValue
    arrange_matrix: Callable[[Array], Array]

    def compute_matrix(self, invariants: Sequence[Array]) -> Array:
        """Compute the matrix from the values of the program's loop invariants."""
        return self.arrange_matrix(jnp.asarray(self.value.compute_array(invariants, ()), self.value.dtype))


def get_example_shape(shape: Sequence[int], batch_axis: int | None) -> tuple[int, ...]:
    """Return `shape` with length 1 for `batch_axis`."""
    return tuple(1 if axis == batch_axis else size for axis, size in enumerate(shape))


def make_empty_value(aval: ShapedArray) -> InvariantValue:
    """Return the value of an array that has no elements."""
    return InvariantValue(lambda *_: jnp.zeros(aval.shape, aval.dtype), aval.shape, aval.dtype, constant=0)
