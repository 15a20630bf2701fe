"""The validation loss over pairs of values of two settings."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from rnnlab.reporting.figures.line_styles import DARK_GRAY
from rnnlab.reporting.figures.panels import PanelLayout, draw_panels
from rnnlab.reporting.figures.scales import needs_log_scale
from rnnlab.reporting.formatting import format_settings, format_value, truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.subsampling import subsample_items
from rnnlab.reporting.views.experiment.common import MAX_PANEL_COUNT, describe_omitted_models, is_numeric
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.utils.formatting import join_nonempty, make_omission_notes

MAX_UNBINNED_VALUES = 10
BIN_COUNT = 5
DARK_CELL_THRESHOLD = 0.45  # The position on the color scale above which the text of a cell is white.
LAYOUT = PanelLayout(max_columns=2, left_margin=1.0)
CAPTION = (
    "The median validation loss over seeds for each pair of values, with the other settings at their best values. "
    "Lighter cells have a lower loss."
)


class _HeatMapPanel(NamedTuple):
    """One model in one condition.

    Attributes:
        title: The model and the condition.
        rows: Rows of `settings_summary`, with their cells in the categorical columns `x` and `y`.
        comparable_losses: The losses of all models in this condition, which determine the color scale.
    """

    title: str
    rows: pd.DataFrame
    comparable_losses: pd.Series


def build_heat_map_section(result_sets: ResultSets) -> Section | None:
    """Draw one heat map for each model and condition, or return None unless two settings vary."""
    results = result_sets.get_single_case()
    axis_columns = _select_axis_columns(results)
    if len(axis_columns) < 2 or result_sets.is_horizon:
        return None
    rows = results.settings_summary.dropna(subset=axis_columns)
    if not np.isfinite(rows["valid_loss"]).any():
        return None

    x_column, y_column = axis_columns
    fixed_columns = [column for column in results.condition_columns if column not in axis_columns]
    binned_rows = rows.assign(x=_bin_values(rows[x_column]), y=_bin_values(rows[y_column]))
    groups = [group for _, group in binned_rows.groupby(["model", *fixed_columns], dropna=False, sort=False)]
    panels = [_build_panel(group, rows, fixed_columns) for group in subsample_items(groups, MAX_PANEL_COUNT)]

    notes = describe_omitted_models(results, set(rows["model"]), axis_columns)
    notes += make_omission_notes(len(groups), MAX_PANEL_COUNT, "heat maps")
    data_columns = ["model", *fixed_columns, *axis_columns, "valid_loss"]
    return Section(
        heading=f"Validation loss by {x_column} and {y_column}",
        caption=CAPTION,
        summary_lines=[_describe_minimum(panel, axis_columns) for panel in panels],
        figure=draw_panels(panels, partial(_draw_heat_map, x_label=x_column, y_label=y_column), LAYOUT),
        data=pd.concat(panel.rows[data_columns] for panel in panels),
        notes=notes,
    )


def _select_axis_columns(results: ExperimentResults) -> list[str]:
    """Return the first two tuned settings. A varying length is used if fewer than two are tuned."""
    columns = list(results.tuned_columns)
    if "length" in results.condition_columns:
        columns.append("length")
    return columns[:2]


def _bin_values(values: pd.Series) -> pd.Categorical:
    """Convert `values` to ordered categories, which are quantile bins if there are many distinct numbers."""
    if is_numeric(values) and values.nunique() > MAX_UNBINNED_VALUES:
        bin_indices = pd.qcut(values, BIN_COUNT, labels=False, duplicates="drop")
        bin_maxima = values.groupby(bin_indices).transform("max")
        return _bin_values(bin_maxima).rename_categories(lambda maximum: f"≤ {maximum}")
    ordered_values = values.sort_values() if is_numeric(values) else values
    return pd.Categorical(values.map(format_value), ordered_values.map(format_value).unique())


def _build_panel(rows: pd.DataFrame, all_rows: pd.DataFrame, fixed_columns: list[str]) -> _HeatMapPanel:
    first_row = rows.iloc[0]
    title = join_nonempty(first_row["model"], *format_settings(first_row, fixed_columns))
    comparable_rows = all_rows.merge(rows[fixed_columns].head(1)) if fixed_columns else all_rows
    return _HeatMapPanel(title, rows, comparable_rows["valid_loss"])


def _draw_heat_map(ax: Axes, panel: _HeatMapPanel, x_label: str, y_label: str) -> None:
    color_scale = _make_color_scale(panel.comparable_losses)
    cells = panel.rows.pivot_table("valid_loss", "y", "x", aggfunc="min", observed=False, dropna=False)
    ax.imshow(np.ma.masked_invalid(cells), norm=color_scale, cmap="viridis_r", aspect="auto", origin="lower")
    for (row, column), loss in np.ndenumerate(cells.to_numpy(float)):
        is_dark = math.isfinite(loss) and color_scale(loss) > DARK_CELL_THRESHOLD
        text_color = "white" if is_dark else DARK_GRAY
        ax.text(column, row, _format_cell(loss), ha="center", va="center", size=7, color=text_color)
    ax.set_xticks(range(len(cells.columns)), [truncate_middle(str(value), 10) for value in cells.columns])
    ax.set_yticks(range(len(cells.index)), [truncate_middle(str(value), 10) for value in cells.index])
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.grid(False)


def _make_color_scale(losses: pd.Series) -> Normalize:
    finite_losses = losses[np.isfinite(losses)]
    if finite_losses.empty:
        return Normalize(1, 1)
    scale_type = LogNorm if needs_log_scale(finite_losses) else Normalize
    return scale_type(finite_losses.min(), finite_losses.max())


def _format_cell(loss: float) -> str:
    if math.isnan(loss):
        return ""
    if math.isinf(loss):
        return "diverged"
    return f"{loss:.3g}"


def _describe_minimum(panel: _HeatMapPanel, axis_columns: Sequence[str]) -> str:
    best_row = panel.rows.loc[panel.rows["valid_loss"].idxmin()]
    return f"{panel.title}: the loss is lowest at {' and '.join(format_settings(best_row, axis_columns))}."
