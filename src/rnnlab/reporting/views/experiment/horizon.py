"""A bar for the memory horizon of each model, with its gradient reach."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.reporting.figures.line_styles import DARK_GRAY, ORANGE, SKY_BLUE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, draw_panels
from rnnlab.reporting.formatting import TableRow, format_horizon, format_reach, truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets, concatenate_cases
from rnnlab.sweeps.horizon import build_horizon_table

HORIZON_COLOR = SKY_BLUE
HORIZON_BOUND_COLOR = ORANGE
REACH_STYLE = LineStyle(color=DARK_GRAY, linestyle="none", marker="o", markersize=4)
REACH_BOUND_STYLE = REACH_STYLE | {"marker": ">"}
LEGEND = {
    "horizon (longest learned length)": LineStyle(color=HORIZON_COLOR, linewidth=6),
    "lower bound on the horizon (all lengths learned)": LineStyle(color=HORIZON_BOUND_COLOR, linewidth=6),
    "untrained reach (1,000-fold gradient decrease)": REACH_STYLE,
    "lower bound on the reach (no such decrease)": REACH_BOUND_STYLE,
}
CAPTION = (
    "The horizon is the longest learned length. A length is learned if more than half of the seeds meet the success "
    "threshold on validation data. A model has no bar if it did not learn the first length. The reach is the lag, "
    "in time steps before the loss, at which the gradient norm of the untrained model has decreased 1,000-fold."
)


class _HorizonPanel(NamedTuple):
    title: str
    table: pd.DataFrame


def build_horizon_section(result_sets: ResultSets) -> Section | None:
    """Draw one panel for each case, or return None unless every case is a horizon search."""
    if not result_sets.is_horizon:
        return None
    tables = {name: build_horizon_table(results) for name, results in result_sets.cases.items()}
    panels = [_HorizonPanel(name, table) for name, table in tables.items()]
    max_model_count = max(map(len, tables.values()))
    layout = PanelLayout(max_columns=2, panel_height=0.19 * max_model_count + 0.3, left_margin=1.6)
    data = concatenate_cases(tables)
    return Section(
        heading="Memory horizons",
        caption=CAPTION,
        summary_lines=[_describe_horizon(row) for row in data.to_dict("records")],
        figure=draw_panels(panels, _draw_horizon_bars, layout, LEGEND),
        data=data,
    )


def _draw_horizon_bars(ax: Axes, panel: _HorizonPanel) -> None:
    table = panel.table
    y_positions = -table.index
    colors = np.where(table["not_learned"].isna(), HORIZON_BOUND_COLOR, HORIZON_COLOR)
    ax.barh(y_positions, table["horizon"], height=0.6, color=colors.tolist())
    is_bound = table["reach_is_bound"]
    ax.plot(table["reach"][~is_bound], y_positions[~is_bound], **REACH_STYLE)
    ax.plot(table["reach"][is_bound], y_positions[is_bound], **REACH_BOUND_STYLE)
    ax.set_yticks(y_positions, [truncate_middle(label, 22) for label in table["model"]])
    ax.set(xlabel="time steps", xmargin=0.03, ylim=(0.4 - len(table), 0.6))


def _describe_horizon(row: TableRow) -> str:
    summary_line = f"{row['model']}: horizon {format_horizon(row)}"
    if pd.notna(row["reach"]):
        summary_line += f", reach {format_reach(row)}"
    return f"{summary_line}."
