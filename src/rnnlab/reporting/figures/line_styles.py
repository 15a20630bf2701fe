"""The color palette and the line style of each model. This module does not import matplotlib."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

DashPattern = Literal["-", "--", "-.", ":", "none"]


class LineStyle(TypedDict, total=False):
    """Keyword arguments of `Axes.plot`."""

    color: str
    linestyle: DashPattern
    linewidth: float
    marker: str
    markersize: float
    markeredgewidth: float


Legend = Mapping[str, LineStyle]

# Okabe and Ito's palette for color-blind readers, with Tol's wine and indigo in place of the pale yellow.
MODEL_COLORS = {"srn": "#D55E00", "lstm": "#0072B2", "gru": "#009E73"}
ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
UNRESERVED_COLORS = ("#CC79A7", ORANGE, SKY_BLUE, "#882255", "#332288")
PALETTE = (*MODEL_COLORS.values(), *UNRESERVED_COLORS)
# The order for everything except the three standard models, whose colors are used last.
ASSIGNMENT_ORDER = (*UNRESERVED_COLORS, *MODEL_COLORS.values())

DARK_GRAY = "#222222"
GRAY = "#777777"
LIGHT_GRAY = "#E6E6E6"

SOLID: DashPattern = "-"
DASH_PATTERNS: tuple[DashPattern, ...] = (SOLID, "--", "-.", ":")
BAND_OPACITY = 0.18
INTERVAL_OPACITY = 0.35
# The style of baselines, bounds and thresholds.
REFERENCE_STYLE = LineStyle(color=GRAY, linestyle="--", linewidth=1.0)


def assign_line_styles(labels: Iterable[str]) -> dict[str, LineStyle]:
    """Assign a distinct color and dash pattern to each label, until all 32 combinations are used.

    For each key of `MODEL_COLORS`, one label whose first word is that key gets its color and a solid line.
    """
    unique_labels = list(dict.fromkeys(labels))
    reserved_styles = {}
    for model_name, color in MODEL_COLORS.items():
        label = _find_model_label(model_name, unique_labels)
        if label is not None:
            reserved_styles[label] = LineStyle(color=color, linestyle=SOLID)

    all_styles = list_line_styles(ASSIGNMENT_ORDER)
    available_styles = itertools.cycle(style for style in all_styles if style not in reserved_styles.values())
    line_styles = {}
    for label in unique_labels:
        line_styles[label] = reserved_styles[label] if label in reserved_styles else next(available_styles)
    return line_styles


def list_line_styles(colors: Iterable[str]) -> list[LineStyle]:
    """List every combination of a dash pattern and one of `colors`, with the color varying fastest."""
    combinations = itertools.product(DASH_PATTERNS, colors)
    return [LineStyle(color=color, linestyle=dash_pattern) for dash_pattern, color in combinations]


def _find_model_label(model_name: str, labels: list[str]) -> str | None:
    """Return the label that equals `model_name`, or else the first one whose first word does, ignoring case."""
    exact_matches = [label for label in labels if label.lower() == model_name]
    prefix_matches = [label for label in labels if re.split(r"\W", label)[0].lower() == model_name]
    return next(iter(exact_matches + prefix_matches), None)
