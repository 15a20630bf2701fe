"""The test loss against the first numeric condition, such as the length or a setting in `by`."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.reporting.figures.annotations import mark_divergence
from rnnlab.reporting.figures.curves import draw_percentile_band
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, choose_column_count, draw_panels
from rnnlab.reporting.figures.scales import autoscale_y_axes
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.views.experiment.common import (
    BASELINE_LEGEND,
    MAX_PANEL_COUNT,
    SettingPanel,
    build_model_legend,
    compute_loss_percentiles,
    configure_setting_axis,
    describe_omitted_models,
    group_along_condition,
    is_numeric,
)
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.utils.formatting import make_omission_notes

CAPTION = (
    "The median test loss over seeds, at the best settings for each value of the condition. Bands span the 10th to "
    "the 90th percentile. A cross at the top marks a value at which at least half of the seeds diverged."
)


def build_conditions_section(result_sets: ResultSets) -> Section | None:
    """Draw the test losses, or return None if no case has a numeric condition."""
    panels = []
    notes = []
    for case_name, results in result_sets.cases.items():
        column = _find_numeric_condition(results)
        if column is None:
            notes.append(f"The case {case_name} is omitted because it has no numeric condition.")
            continue
        case_panels = group_along_condition(results, column, case_name)
        panels += case_panels[:MAX_PANEL_COUNT]
        notes += make_omission_notes(len(case_panels), MAX_PANEL_COUNT, "conditions")
        plotted_models = set(results.best_settings.dropna(subset=column)["model"])
        notes += describe_omitted_models(results, plotted_models, [column])
    if not panels:
        return None

    rows = []
    for panel in panels:
        rows += panel.rows.to_dict("records")
    legend = build_model_legend(rows, result_sets.line_styles) | BASELINE_LEGEND
    layout = PanelLayout(max_columns=choose_column_count(len(panels)))
    draw_panel = partial(_draw_test_losses, line_styles=result_sets.line_styles)
    return Section(
        heading="Test loss by condition",
        caption=CAPTION,
        figure=draw_panels(panels, draw_panel, layout, legend),
        data=pd.concat(map(_build_panel_data, panels)),
        notes=notes,
    )


def _find_numeric_condition(results: ExperimentResults) -> str | None:
    for column in results.condition_columns:
        if is_numeric(results.best_settings[column]):
            return column
    return None


def _draw_test_losses(ax: Axes, panel: SettingPanel, line_styles: Mapping[str, LineStyle]) -> None:
    configure_setting_axis(ax, panel.column, panel.rows[panel.column])
    for model_label, rows in panel.rows.groupby("model", sort=False):
        line_style = line_styles[model_label] | {"marker": "o", "markersize": 4}
        x = rows[panel.column].astype(float)
        percentiles = compute_loss_percentiles(panel.results, rows, "test_loss")
        draw_percentile_band(ax, x, percentiles, line_style)
        mark_divergence(ax, x[np.isinf(percentiles.median)], line_style["color"])
    ax.plot(panel.rows.groupby(panel.column)["baseline_loss"].first(), **REFERENCE_STYLE)
    autoscale_y_axes(ax)
    ax.set_ylabel(f"test loss ({panel.rows['unit'].iloc[0]})")


def _build_panel_data(panel: SettingPanel) -> pd.DataFrame:
    tables = []
    for model_label, rows in panel.rows.groupby("model", sort=False):
        columns = {
            "condition": panel.title,
            "model": model_label,
            "setting": panel.column,
            "value": rows[panel.column],
            **compute_loss_percentiles(panel.results, rows, "test_loss").to_columns("test_loss_"),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)
