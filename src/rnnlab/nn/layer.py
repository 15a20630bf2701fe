"""The nodes of a network: a layer applies a recurrent or pointwise cell to its merged sources."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from jax import Array

from rnnlab.nn.cell import Cell
from rnnlab.utils.pytrees import PyTree

INPUT_NAME = "x"  # the source name of the network's input; public

Merge = Literal["concatenate", "add"]


class Pointwise(Cell):
    """A stateless cell, such as a normalization or a projection.

    Its output at a time step depends only on the input at that time step, so it is applied to all time
    steps at once, without a time loop. It has no recurrence, so recurrent dropout does not affect it.
    """

    @classmethod
    def from_function(
        cls, init: Callable[[Array, int], PyTree], apply: Callable[[PyTree, Array], Array]
    ) -> "Pointwise":
        """Create a cell from `init(key, input_size) -> params` and `apply(params, x [B, D]) -> y [B, H]`."""

        def init_state(params: PyTree, batch_size: int) -> tuple[()]:
            return ()

        def step(params: PyTree, state: PyTree, x: Array) -> tuple[PyTree, Array]:
            return state, apply(params, x)

        return cls(init, init_state, step)

    def __repr__(self) -> str:
        return "pointwise()"


# Outputs its merged sources unchanged, for example the sum that ends a residual block.
IDENTITY = Pointwise.from_function(init=lambda key, input_size: {}, apply=lambda params, x: x)


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """A cell and its connections in a `Network`.

    Attributes:
        name: The layer's key in the network's state and, unless the layer is tied, in its parameters.
        cell: The cell that the layer applies.
        sources: The names of the earlier layers whose outputs form this layer's input. `"x"` names the
            network's input.
        reverse: Whether the layer runs from the last time step to the first.
        tied_to: The name of an earlier layer whose parameters this layer shares.
        merge: The operation that combines the sources: `"concatenate"` along the feature axis, or `"add"`, which
            requires equal sizes.

    Examples:
        >>> import rnnlab as rl
        >>> layer = rl.Layer("top", rl.cells.gru(4), sources=("x", "bottom"), tied_to="bottom")
        >>> layer.params_name
        'bottom'
    """

    name: str
    cell: Cell
    sources: tuple[str, ...] = (INPUT_NAME,)
    reverse: bool = False
    tied_to: str | None = None
    merge: Merge = "concatenate"

    @property
    def params_name(self) -> str:
        """The key of this layer's parameters in the network's parameters."""
        return self.name if self.tied_to is None else self.tied_to

    @property
    def is_pointwise(self) -> bool:
        """Whether the cell is stateless and runs without a time loop."""
        return isinstance(self.cell, Pointwise)

    def __repr__(self) -> str:
        arguments = [repr(self.name), repr(self.cell)]
        if self.sources != (INPUT_NAME,):
            arguments.append(f"sources={self.sources!r}")
        if self.reverse:
            arguments.append("reverse=True")
        if self.tied_to is not None:
            arguments.append(f"tied_to={self.tied_to!r}")
        if self.merge != "concatenate":
            arguments.append(f"merge={self.merge!r}")
        return f"Layer({', '.join(arguments)})"
