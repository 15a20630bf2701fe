"""The validation loss during training, at the best settings of each model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics.curves import Percentiles, compute_percentiles
from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.annotations import mark_divergence
from rnnlab.reporting.figures.curves import draw_percentile_band
from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.line_styles import REFERENCE_STYLE, LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, create_panels
from rnnlab.reporting.figures.scales import autoscale_y_axes, set_integer_ticks
from rnnlab.reporting.formatting import format_model_with_condition, format_value
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ModelRuns, ResultSets
from rnnlab.reporting.subsampling import subsample_indices
from rnnlab.reporting.views.experiment.common import BASELINE_LEGEND, build_model_legend, list_summary_rows

CAPTION = (
    "The validation loss against the number of updates, at the best settings of each model. Lines are medians over "
    "seeds, and bands span the 10th to the 90th percentile. A run that has stopped keeps its last loss. A cross at "
    "the top marks a run that diverged, whose loss is infinite from that update on. The dashed line is the baseline "
    "loss of the task."
)


class _LearningCurve(NamedTuple):
    model_runs: ModelRuns
    update_counts: np.ndarray
    losses: Percentiles


def build_learning_curves_section(result_sets: ResultSets) -> Section:
    """Draw one panel for each condition, with one curve for each model."""
    curves_by_condition = {}
    summary_lines = []
    blocks = []
    for condition, models in result_sets.runs_by_condition.items():
        curves = [_compute_learning_curve(model_runs) for model_runs in models]
        curves_by_condition[condition] = curves
        baseline_loss = models[0].row["baseline_loss"]
        summary_lines += [_describe_loss(model_runs, condition, baseline_loss) for model_runs in models]
        blocks += [_build_columns(curve, condition) for curve in curves]
    return Section(
        heading="Learning curves",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=_draw_figure(result_sets, curves_by_condition),
        data=concatenate_columns(blocks),
        notes=result_sets.describe_omitted_conditions(),
    )


def _compute_learning_curve(model_runs: ModelRuns) -> _LearningCurve:
    """Compute the percentiles over seeds at every update at which a seed was evaluated or diverged."""
    divergence_updates = np.array(model_runs.divergence_updates)
    event_updates = [history["step"] for history in model_runs.histories]
    event_updates.append(divergence_updates[np.isfinite(divergence_updates)].astype(int))
    update_counts = np.unique(np.concatenate(event_updates))
    update_counts = update_counts[subsample_indices(len(update_counts))]

    losses_by_seed = []
    for history in model_runs.histories:
        latest_evaluations = np.searchsorted(history["step"], update_counts, side="right") - 1
        losses_by_seed.append(history["valid_loss"][latest_evaluations])
    has_diverged = update_counts[:, None] >= divergence_updates
    losses = np.where(has_diverged, np.inf, np.stack(losses_by_seed, axis=1))
    return _LearningCurve(model_runs, update_counts, compute_percentiles(losses))


def _draw_figure(
    result_sets: ResultSets, curves_by_condition: Mapping[str, Sequence[_LearningCurve]]
) -> ReportFigure:
    rows = list_summary_rows(result_sets.runs_by_condition)
    legend = build_model_legend(rows, result_sets.line_styles) | BASELINE_LEGEND
    is_single_panel = len(curves_by_condition) == 1
    layout = PanelLayout(panel_height=3.0 if is_single_panel else 2.4)
    with create_panels(len(curves_by_condition), layout, legend) as (figure, axes):
        # Losses are comparable if they have the same unit and baseline, so those panels share a y scale.
        axes_by_baseline: dict[tuple[str, float], list[Axes]] = {}
        for ax, (condition, curves) in zip(axes, curves_by_condition.items(), strict=True):
            for curve in curves:
                _draw_learning_curve(ax, curve, result_sets.line_styles[curve.model_runs.model_label])
            row = curves[0].model_runs.row
            ax.axhline(row["baseline_loss"], **REFERENCE_STYLE)
            ax.set(title=condition, xlabel="updates", ylabel=f"validation loss ({row['unit']})")
            set_integer_ticks(ax.xaxis, 8 if is_single_panel else 4)
            axes_by_baseline.setdefault((row["unit"], row["baseline_loss"]), []).append(ax)
        for comparable_axes in axes_by_baseline.values():
            autoscale_y_axes(*comparable_axes)
    return figure


def _draw_learning_curve(ax: Axes, curve: _LearningCurve, line_style: LineStyle) -> None:
    draw_percentile_band(ax, curve.update_counts, curve.losses, line_style)
    divergence_updates = [step for step in curve.model_runs.divergence_updates if np.isfinite(step)]
    mark_divergence(ax, divergence_updates, line_style["color"])


def _describe_loss(model_runs: ModelRuns, condition: str, baseline_loss: float) -> str:
    label = format_model_with_condition(model_runs.model_label, condition)
    loss = format_value(model_runs.row["valid_loss"])
    return (
        f"{label}: the median validation loss is {loss}, and the baseline is {format_value(baseline_loss)}."
    )


def _build_columns(curve: _LearningCurve, condition: str) -> Columns:
    return {
        "condition": condition,
        "model": curve.model_runs.model_label,
        "step": curve.update_counts,
        **curve.losses.to_columns(""),
    }
