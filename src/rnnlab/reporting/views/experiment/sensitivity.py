"""The validation loss against each tuned setting, with the other settings at their best values."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.reporting.figures.annotations import mark_divergence
from rnnlab.reporting.figures.curves import replace_infinite_with_nan
from rnnlab.reporting.figures.line_styles import INTERVAL_OPACITY, REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, draw_panels
from rnnlab.reporting.figures.scales import autoscale_y_axes
from rnnlab.reporting.formatting import format_condition, format_value
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.subsampling import subsample_items
from rnnlab.reporting.views.experiment.common import (
    BASELINE_LEGEND,
    MAX_PANEL_COUNT,
    SettingPanel,
    build_model_legend,
    compute_loss_percentiles,
    compute_setting_coordinates,
    configure_setting_axis,
    is_numeric,
)
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.sweeps.statistics import select_best_settings
from rnnlab.utils.formatting import make_omission_notes

MAX_CONNECTED_POINTS = 20
CAPTION = (
    "The validation loss at each value of one setting, with the other settings at their best values. Points are "
    "medians over seeds, and vertical lines span the 10th to the 90th percentile. A cross at the top marks a value "
    "at which at least half of the seeds diverged. Runs stop once they meet the success threshold, so differences "
    "far below the baseline carry little information."
)


def build_sensitivity_section(result_sets: ResultSets) -> Section | None:
    """Draw one panel for each condition and tuned setting, or return None if no setting was tuned."""
    results = result_sets.get_single_case()
    if not results.tuned_columns:
        return None
    all_groups = _group_by_condition(results)
    max_condition_count = max(MAX_PANEL_COUNT // len(results.tuned_columns), 1)
    groups = subsample_items(all_groups, max_condition_count)
    panels = []
    for condition, rows in groups:
        panels += _build_panels(results, condition, rows)
    if not panels:
        return None

    summary_lines = []
    if len(groups) == 1:
        for panel in panels:
            summary_lines += _describe_loss_ranges(panel)
    summary_rows = results.settings_summary.to_dict("records")
    legend = build_model_legend(summary_rows, result_sets.line_styles) | BASELINE_LEGEND
    # With two or three tuned settings, each row of panels is one condition.
    layout = PanelLayout(max_columns=2 if len(results.tuned_columns) == 2 else 3)
    return Section(
        heading="Sensitivity to each setting",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=draw_panels(panels, partial(_draw_panel, line_styles=result_sets.line_styles), layout, legend),
        data=pd.concat(map(_build_panel_data, panels)),
        notes=make_omission_notes(len(all_groups), max_condition_count, "conditions"),
    )


def _group_by_condition(results: ExperimentResults) -> list[tuple[str, pd.DataFrame]]:
    rows = results.settings_summary[["model", *results.condition_columns]].to_dict("records")
    conditions = np.array([format_condition(results, row) for row in rows])
    return list(results.settings_summary.groupby(conditions, sort=False))


def _build_panels(results: ExperimentResults, condition: str, rows: pd.DataFrame) -> list[SettingPanel]:
    """Select the best row for each model and value of each tuned setting, sorted by a new column `x`."""
    panels = []
    for column in results.tuned_columns:
        applicable_rows = rows.dropna(subset=column)  # A model may lack the option.
        if applicable_rows.empty:
            continue
        best_rows = select_best_settings(applicable_rows, ["model", column])
        best_rows = best_rows.assign(x=compute_setting_coordinates(best_rows[column])).sort_values("x")
        panels.append(SettingPanel(condition, results, column, best_rows))
    return panels


def _draw_panel(ax: Axes, panel: SettingPanel, line_styles: Mapping[str, LineStyle]) -> None:
    configure_setting_axis(ax, panel.column, panel.rows[panel.column])
    for model_label, rows in panel.rows.groupby("model", sort=False):
        line_style = line_styles[model_label] | {"marker": "o", "markersize": 3.5}
        if len(rows) > MAX_CONNECTED_POINTS or not is_numeric(rows[panel.column]):
            line_style["linestyle"] = "none"
        percentiles = compute_loss_percentiles(panel.results, rows, "valid_loss")
        low, median, high = map(replace_infinite_with_nan, percentiles)
        ax.plot(rows["x"], median, **line_style)
        ax.vlines(rows["x"], low, high, color=line_style["color"], alpha=INTERVAL_OPACITY)
        mark_divergence(ax, rows["x"][np.isnan(median)], line_style["color"])
    first_row = panel.rows.sort_index().iloc[0]
    ax.axhline(first_row["baseline_loss"], **REFERENCE_STYLE)
    autoscale_y_axes(ax)
    ax.set_ylabel(f"validation loss ({first_row['unit']})")


def _describe_loss_ranges(panel: SettingPanel) -> list[str]:
    summary_lines = []
    for model_label, rows in panel.rows.groupby("model", sort=False):
        if len(rows) > 1:
            min_loss = format_value(rows["valid_loss"].min())
            max_loss = format_value(rows["valid_loss"].max())
            summary_lines.append(
                f"{model_label}: the validation loss ranges from {min_loss} to {max_loss} over the values of "
                f"{panel.column}."
            )
    return summary_lines


def _build_panel_data(panel: SettingPanel) -> pd.DataFrame:
    losses = panel.rows[["model", "valid_loss"]]
    return losses.assign(condition=panel.title, setting=panel.column, value=panel.rows[panel.column])
