"""The fraction of seeds that solve the task, against the sequence length."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from rnnlab.reporting.figures.line_styles import INTERVAL_OPACITY, LineStyle
from rnnlab.reporting.figures.panels import draw_panels
from rnnlab.reporting.formatting import format_value
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.views.experiment.common import (
    MAX_PANEL_COUNT,
    SettingPanel,
    build_model_legend,
    configure_setting_axis,
    group_along_condition,
)
from rnnlab.utils.formatting import join_nonempty, make_omission_notes

RELATIVE_X_OFFSET = 0.012  # Separates the intervals of different models at the same length.
DATA_COLUMNS = ("model", "solved", "runs", "solved_low", "solved_high")
CAPTION = (
    "The fraction of seeds that meet the success threshold on test data, at the best settings for each length. "
    "Vertical lines are 95% Wilson intervals."
)


def build_success_section(result_sets: ResultSets) -> Section | None:
    """Draw the success rates, or return None unless the length varies and the task has a success threshold."""
    results = result_sets.get_single_case()
    if "length" not in results.condition_columns:
        return None
    panels = [
        panel for panel in group_along_condition(results, "length") if panel.rows["solved"].notna().all()
    ]
    if not panels:
        return None
    notes = make_omission_notes(len(panels), MAX_PANEL_COUNT, "conditions")
    panels = panels[:MAX_PANEL_COUNT]

    summary_lines = []
    for panel in panels:
        summary_lines += _describe_solved_lengths(panel)
    rows = pd.concat(panel.rows for panel in panels)
    legend = build_model_legend(rows.to_dict("records"), result_sets.line_styles)
    draw_panel = partial(_draw_success_rates, line_styles=result_sets.line_styles)
    return Section(
        heading="Success rate against length",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=draw_panels(panels, draw_panel, legend=legend),
        data=rows[[*results.condition_columns, *DATA_COLUMNS]],
        notes=notes,
    )


def _draw_success_rates(ax: Axes, panel: SettingPanel, line_styles: Mapping[str, LineStyle]) -> None:
    configure_setting_axis(ax, "length", panel.rows["length"])
    for index, (model_label, rows) in enumerate(panel.rows.groupby("model", sort=False)):
        line_style = line_styles[model_label]
        x = rows["length"] * (1 + RELATIVE_X_OFFSET * index)
        ax.plot(x, rows["solved"] / rows["runs"], **line_style | {"marker": "o", "markersize": 4})
        ax.vlines(
            x, rows["solved_low"], rows["solved_high"], color=line_style["color"], alpha=INTERVAL_OPACITY
        )
    ax.set(ylabel="fraction of seeds solved", ylim=(-0.05, 1.05))


def _describe_solved_lengths(panel: SettingPanel) -> list[str]:
    summary_lines = []
    for model_label, rows in panel.rows.groupby("model", sort=False):
        is_solved = rows["solved"] / rows["runs"] > 0.5
        if is_solved.any():
            max_length = format_value(rows["length"][is_solved].max())
            description = f"the longest length that more than half of the seeds solve is {max_length}"
        else:
            description = "no length is solved by more than half of the seeds"
        summary_lines.append(f"{join_nonempty(model_label, panel.title)}: {description}.")
    return summary_lines
