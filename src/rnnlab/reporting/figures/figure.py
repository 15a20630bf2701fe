"""The figure class and its matplotlib settings, which apply only while a figure is built or saved."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rnnlab.reporting.figures.line_styles import GRAY, LIGHT_GRAY, PALETTE

RC_PARAMS: dict[Any, object] = {
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "text.parse_math": False,  # A "$" in a user's label is a literal dollar sign.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
    "axes.facecolor": "white",
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # Automatic title positioning measures every tick label, which is slow.
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "grid.color": LIGHT_GRAY,
    "grid.linewidth": 0.6,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "image.cmap": "viridis",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "savefig.dpi": 130,
    "savefig.bbox": None,
    "pdf.fonttype": 42,
    "svg.hashsalt": "rnnlab",
}
MISSING_GLYPH_WARNING_PATTERN = r"Glyph \d+ .*missing from|Matplotlib currently does not"
PNG_COMPRESSION_LEVEL = 3


class ReportFigure(Figure):
    """A matplotlib figure that is saved, and displayed in a notebook, without pyplot.

    Attributes:
        caption: The definition of the plotted quantities.
        data: The plotted values. `plot` sets both attributes.
    """

    caption: str = ""
    data: pd.DataFrame | None = None

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Call `Figure.savefig` with the settings that the figure was built with."""
        with apply_figure_settings():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return encode_figure(self, "png")


@contextlib.contextmanager
def apply_figure_settings() -> Iterator[None]:
    """Apply `RC_PARAMS` and suppress warnings about missing glyphs, for the duration of the context."""
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=MISSING_GLYPH_WARNING_PATTERN)
        yield


def encode_figure(figure: Figure, file_format: str) -> bytes:
    """Return the content of the image file of `figure` in `file_format`."""
    buffer = io.BytesIO()
    if file_format == "png":
        figure.savefig(buffer, format=file_format, pil_kwargs={"compress_level": PNG_COMPRESSION_LEVEL})
    else:
        figure.savefig(buffer, format=file_format)
    return buffer.getvalue()
