"""Legends, axes and groupings that several experiment views share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.diagnostics.curves import Percentiles, compute_percentiles
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.scales import needs_log_scale
from rnnlab.reporting.formatting import TableRow, format_condition, format_value, truncate_middle
from rnnlab.reporting.subjects.result_sets import ModelRuns
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.utils.formatting import join_nonempty, take_head_and_tail

MAX_PANEL_COUNT = 9
TIME_STEP_SETTINGS = ("length", "window", "stride")
BASELINE_LEGEND = {"baseline": REFERENCE_STYLE}


class SettingPanel(NamedTuple):
    """A panel that plots summary rows against one setting.

    Attributes:
        title: The case and the conditions that all rows share.
        results: The experiment that the rows summarize.
        column: The column of the setting on the x axis.
        rows: Rows of `settings_summary` or `best_settings`.
    """

    title: str
    results: ExperimentResults
    column: str
    rows: pd.DataFrame


def group_along_condition(results: ExperimentResults, column: str, case_name: str = "") -> list[SettingPanel]:
    """Sort the best settings by the condition `column`, with one panel for each value of the other conditions."""
    sorted_rows = results.best_settings.dropna(subset=column).sort_values(column, kind="stable")
    titles = []
    for row in sorted_rows.to_dict("records"):
        other_conditions = format_condition(results, row | {column: None})
        titles.append(join_nonempty(case_name, other_conditions))
    groups = sorted_rows.groupby(np.array(titles), sort=False)
    return [SettingPanel(title, results, column, rows) for title, rows in groups]


def list_summary_rows(runs_by_condition: Mapping[str, Sequence[ModelRuns]]) -> list[TableRow]:
    """List the summary row of every model in every condition."""
    rows = []
    for models in runs_by_condition.values():
        rows += [model_runs.row for model_runs in models]
    return rows


def build_model_legend(
    rows: Iterable[TableRow], line_styles: Mapping[str, LineStyle]
) -> dict[str, LineStyle]:
    """Label each model with its initialization, or with the first and last one if it varies among `rows`."""
    initializations_by_model: dict[str, list[str]] = {}
    for row in rows:
        initializations = initializations_by_model.setdefault(row["model"], [])
        if row["initialisation"] not in initializations:
            initializations.append(row["initialisation"])

    legend = {}
    for model_label, initializations in initializations_by_model.items():
        description = " … ".join(take_head_and_tail(initializations, 2))
        legend[f"{model_label} ({description})"] = line_styles[model_label]
    return legend


def compute_loss_percentiles(results: ExperimentResults, rows: pd.DataFrame, loss_column: str) -> Percentiles:
    """Compute the percentiles over seeds of `loss_column`, for each summary row."""
    percentiles_by_row = []
    for run_ids in rows["run_ids"]:
        percentiles_by_row.append(compute_percentiles(results.get_run_values(loss_column, run_ids)))
    return Percentiles(*np.transpose(percentiles_by_row))


def is_numeric(values: pd.Series) -> bool:
    """Return whether `values` has a numeric dtype other than boolean."""
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def format_setting_label(column: str) -> str:
    """Format the axis label of a setting, with its unit if it is measured in time steps."""
    return f"{column} (time steps)" if column in TIME_STEP_SETTINGS else column


def compute_setting_coordinates(values: pd.Series) -> pd.Series:
    """Return the x coordinate of each value of a setting: the value itself, or the index of its category."""
    if is_numeric(values):
        return values.astype(float)
    codes, _ = _factorize_categories(values)
    return pd.Series(codes, values.index)


def configure_setting_axis(ax: Axes, column: str, values: pd.Series) -> None:
    """Label the x axis, and make it linear, logarithmic or categorical to suit the `values` of a setting."""
    ax.set(xlabel=format_setting_label(column), xmargin=0.06)
    if not is_numeric(values):
        _, categories = _factorize_categories(values)
        max_label_length = max(36 // len(categories), 4)
        tick_labels = [truncate_middle(category, max_label_length) for category in categories]
        ax.set_xticks(range(len(categories)), tick_labels)
    elif needs_log_scale(values):
        ax.set_xscale("log")


def describe_omitted_models(
    results: ExperimentResults, plotted_models: Collection[str], columns: Sequence[str]
) -> list[str]:
    """Return a note on the models that are not plotted because they lack one of the options `columns`."""
    omitted_models = [
        label for label in results.best_settings["model"].unique() if label not in plotted_models
    ]
    if not omitted_models:
        return []
    return [f"Models without the option {' or '.join(columns)} are omitted: {', '.join(omitted_models)}."]


def _factorize_categories(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    return pd.factorize(values.map(format_value), sort=True)
