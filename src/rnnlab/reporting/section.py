"""The section of a report, which is also the result of every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from rnnlab.diagnostics.results import Columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Section:
    """The content of one section. All strings are plain text and are escaped in HTML.

    Attributes:
        heading: The title of the section.
        caption: The definition of the plotted or tabulated quantities, independent of the results.
        summary_lines: Sentences computed from the results, usually one for each model.
        figure: Any matplotlib figure.
        table: The rows that the report displays.
        data: The plotted values, which are saved as CSV.
        notes: Footnotes, such as the results that the figure omits.
    """

    heading: str
    caption: str = ""
    summary_lines: Sequence[str] = ()
    figure: Figure | None = None
    table: pd.DataFrame | Sequence[Mapping[str, object]] | None = None
    data: pd.DataFrame | Columns | None = None
    notes: Sequence[str] = ()


class NamedSection(NamedTuple):
    """A section with its name, which is the stem of its files and its anchor in the HTML report."""

    name: str
    section: Section
