"""The interface that the results of all diagnostics share, and helpers for their tables."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rnnlab.nn.network import SINGLE_LAYER_NAME

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, ArrayLike]  # each value is a one-dimensional array, or a scalar for all rows
SummaryRow = dict[str, object]


def concatenate_columns(blocks: Sequence[Columns]) -> dict[str, np.ndarray]:
    """Concatenate blocks of rows. A column is NaN in the blocks that lack it."""
    names = list(dict.fromkeys(name for block in blocks for name in block))
    segments: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for block in blocks:
        block_columns = [np.atleast_1d(block.get(name, np.nan)) for name in names]
        for name, column in zip(names, np.broadcast_arrays(*block_columns), strict=True):
            segments[name].append(column)
    return {name: np.concatenate(segments[name]) for name in names}


def qualify_name(layer_name: str, name: str, separator: str = " ") -> str:
    """Prefix `name` with `layer_name`, unless the model is a single cell."""
    return name if layer_name == SINGLE_LAYER_NAME else f"{layer_name}{separator}{name}"


class Result(ABC):
    """The result of a diagnostic: NumPy arrays, and views of them. `str(result)` is a one-sentence summary."""

    @abstractmethod
    def to_columns(self) -> Columns:
        """Return the columns of `table()`."""

    @abstractmethod
    def summarize(self) -> list[SummaryRow]:
        """Return the main statistics as the rows of a short table."""

    def table(self) -> "pd.DataFrame":
        """Return the data of the result's figure.

        Returns:
            A DataFrame in long format.

        Examples:
            >>> import jax, numpy as np, rnnlab as rl
            >>> cell = rl.cells.srn(2)
            >>> flow = rl.gradient_flow(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
            >>> list(flow.table().columns)
            ['of', 'lag', 'log10_median', 'log10_p10', 'log10_p90']
        """
        import pandas as pd

        return pd.DataFrame(self.to_columns())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        paragraph = f"<p><b>{type(self).__name__}</b>: {html.escape(str(self))}</p>"
        rows = self.summarize()
        if not rows:
            return paragraph
        table = pd.DataFrame(rows).to_html(index=False, na_rep="", float_format="{:.4g}".format, border=0)
        return paragraph + table


ResultT_co = TypeVar("ResultT_co", bound=Result, covariant=True)


@dataclass(frozen=True)
class DiagnosticResult(Generic[ResultT_co]):
    """The result of a cost-bounded diagnostic, with its notes. Its `str` is `result` or `skip_reason`.

    Attributes:
        result: The result, or None if the diagnostic does not apply to the model.
        notes: Sentences that list the layers, examples or time steps omitted to bound the cost.
        skip_reason: The reason that `result` is None, or None otherwise.
    """

    result: ResultT_co | None
    notes: tuple[str, ...] = ()
    skip_reason: str | None = None

    def __str__(self) -> str:
        return str(self.skip_reason if self.result is None else self.result)
