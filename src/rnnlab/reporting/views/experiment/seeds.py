"""The test loss of each seed, at the best settings of each model."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, assign_line_styles
from rnnlab.reporting.figures.panels import PanelLayout, draw_panels
from rnnlab.reporting.figures.scales import needs_log_scale
from rnnlab.reporting.formatting import format_value, truncate_middle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.utils.formatting import join_nonempty

MAX_CONDITIONS_PER_CASE = 40
# In multiples of the range of the losses. A more distant baseline would compress them on a linear axis.
MAX_BASELINE_DISTANCE = 4
CAPTION = (
    "Each point is the test loss of one seed, at the best settings of the model. A × after a label means that at "
    "least one seed diverged."
)


class _SeedLosses(NamedTuple):
    condition: str
    model_label: str
    losses: pd.Series  # Indexed by run id.


class _BaselinePanel(NamedTuple):
    """The losses that share a unit and a baseline, and are therefore comparable."""

    unit: str
    baseline_loss: float
    rows: list[_SeedLosses]

    @property
    def title(self) -> str:
        return f"baseline: {format_value(self.baseline_loss)}"


def build_seeds_section(result_sets: ResultSets) -> Section:
    """Draw one row of points for each model and condition, with one panel for each baseline."""
    panels = _group_by_baseline(result_sets)
    max_row_count = max(len(panel.rows) for panel in panels)
    layout = PanelLayout(
        max_columns=1, figure_width=7.6, panel_height=0.2 * max_row_count + 0.3, left_margin=2.9
    )
    blocks: list[Columns] = []
    for panel in panels:
        blocks += map(_build_columns, panel.rows)
    return Section(
        heading="Test loss of each seed",
        caption=CAPTION,
        figure=draw_panels(panels, partial(_draw_seed_losses, result_sets=result_sets), layout),
        data=concatenate_columns(blocks),
        notes=result_sets.describe_omitted_conditions(MAX_CONDITIONS_PER_CASE),
    )


def _group_by_baseline(result_sets: ResultSets) -> list[_BaselinePanel]:
    rows_by_baseline: dict[tuple[str, float], list[_SeedLosses]] = {}
    for group in result_sets.select_conditions(MAX_CONDITIONS_PER_CASE):
        for row in group.rows:
            losses = group.results.get_run_values("test_loss", row["run_ids"])
            rows = rows_by_baseline.setdefault((row["unit"], row["baseline_loss"]), [])
            rows.append(_SeedLosses(group.title, row["model"], losses))
    return [
        _BaselinePanel(unit, baseline_loss, rows) for (unit, baseline_loss), rows in rows_by_baseline.items()
    ]


def _draw_seed_losses(ax: Axes, panel: _BaselinePanel, result_sets: ResultSets) -> None:
    condition_styles = assign_line_styles(row.condition for row in panel.rows)
    for index, row in enumerate(panel.rows):
        if len(result_sets.cases) > 1:
            color = condition_styles[row.condition]["color"]
        else:
            color = result_sets.line_styles[row.model_label]["color"]
        ax.plot(row.losses, [-index] * len(row.losses), "o-", color=color, markersize=4, linewidth=0.8)
    _draw_baseline(ax, panel)
    ax.set_yticks(-np.arange(len(panel.rows)), [_format_row_label(row) for row in panel.rows])
    ax.set(xlabel=f"test loss ({panel.unit})", ylim=(0.4 - len(panel.rows), 0.6), xmargin=0.04)


def _draw_baseline(ax: Axes, panel: _BaselinePanel) -> None:
    """Choose the x scale, and draw the baseline unless it is too far from the losses on a linear one."""
    losses = np.concatenate([row.losses for row in panel.rows])
    finite_losses = losses[np.isfinite(losses)]
    if len(finite_losses) == 0:
        finite_losses = np.array([panel.baseline_loss])
    is_logarithmic = needs_log_scale([*finite_losses, panel.baseline_loss])
    if is_logarithmic:
        ax.set_xscale("log")
    distance = abs(panel.baseline_loss - finite_losses.max())
    if is_logarithmic or distance <= MAX_BASELINE_DISTANCE * np.ptp(finite_losses):
        ax.axvline(panel.baseline_loss, **REFERENCE_STYLE)


def _format_row_label(row: _SeedLosses) -> str:
    label = truncate_middle(join_nonempty(row.condition, row.model_label), 40)
    return f"{label} ×" if np.isinf(row.losses).any() else label


def _build_columns(row: _SeedLosses) -> Columns:
    return {
        "condition": row.condition,
        "model": row.model_label,
        "run": row.losses.index,
        "test_loss": row.losses,
    }
