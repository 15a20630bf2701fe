"""`Linear`, the affine map that the built-in cells store their weights in."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from rnnlab.utils.errors import InputError


class Linear(struct.PyTreeNode):
    """An affine map of one or more operands, optionally split into one array for each gate.

        A(x₀, x₁, …) = x₀ @ w[0] + x₁ @ w[1] + … + b

    A `Linear` is a pytree whose leaves are `w` and `b`, so it can be part of a cell's parameters.
    Below, `D` is the size of an operand, `G` the number of gates and `H` the size of a gate.

    Attributes:
        w: One `[D, G * H]` matrix, or a tuple with one for each operand.
        b: The `[G * H]` bias, or None for no bias.
        gates: The number of gates, or their names. With None, the result is not split.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> rl.Linear((jnp.ones((3, 8)), jnp.ones((4, 8))), jnp.zeros(8), gates=2)
        Linear(w=(float32[3,8], float32[4,8]), b=float32[8], gates=2)
    """

    # The names and order of these fields are persisted: see the docstring of `rnnlab.cells.common`.
    w: Array | tuple[Array, ...]
    b: Array | None = None
    gates: int | tuple[str, ...] | None = struct.field(pytree_node=False, default=None)

    @property
    def matrices(self) -> tuple[Array, ...]:
        """`w` as a tuple with one matrix for each operand."""
        return self.w if isinstance(self.w, tuple) else (self.w,)

    def __call__(self, *operands: Array) -> Array | list[Array]:
        """Apply the affine map.

        Args:
            *operands: One `[..., D]` array for each matrix.

        Returns:
            A list of `G` arrays of shape `[..., H]`, or a single array if `gates` is None.

        Raises:
            InputError: If the number or the sizes of the operands do not match `w`.

        Examples:
            >>> import jax.numpy as jnp
            >>> import rnnlab as rl
            >>> linear = rl.Linear((jnp.ones((3, 8)), jnp.ones((4, 8))), gates=("forget", "candidate"))
            >>> forget, candidate = linear(jnp.ones((2, 3)), jnp.ones((2, 4)))
            >>> forget.shape
            (2, 4)
        """
        operand_sizes = [operand.shape[-1] for operand in operands]
        expected_sizes = [matrix.shape[-2] for matrix in self.matrices]
        if operand_sizes != expected_sizes:
            raise InputError(f"Linear expects operands of sizes {expected_sizes}, got {operand_sizes}.")
        products = [operand @ matrix for operand, matrix in zip(operands, self.matrices, strict=True)]
        total = sum(products[1:], start=products[0])
        if self.b is not None:
            total = total + self.b
        if self.gates is None:
            return total
        gate_count = self.gates if isinstance(self.gates, int) else len(self.gates)
        return jnp.split(total, gate_count, axis=-1)

    def __repr__(self) -> str:
        """Show the dtypes and shapes of the weights instead of their values."""
        fields = [f"w={_format_shapes(self.w)}"]
        if self.b is not None:
            fields.append(f"b={_format_shapes(self.b)}")
        if self.gates is not None:
            fields.append(f"gates={self.gates!r}")
        return f"Linear({', '.join(fields)})"


def _format_shapes(value: object) -> str:
    if isinstance(value, tuple):
        elements = ", ".join(map(_format_shapes, value))
        return f"({elements},)" if len(value) == 1 else f"({elements})"
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return repr(value)  # `jax.tree.map` can replace a leaf with any object
