"""The gradient norm against lag, before and after training, at the best settings of each model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rnnlab.diagnostics.curves import classify_curve, compute_percentiles
from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.curves import (
    STATE_GRADIENT_LABEL,
    LagCurve,
    compute_shared_limits,
    draw_lag_curves,
)
from rnnlab.reporting.figures.line_styles import LineStyle
from rnnlab.reporting.figures.panels import PanelLayout, draw_panels
from rnnlab.reporting.formatting import format_model_with_condition
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.result_sets import ModelRuns, ResultSets
from rnnlab.reporting.views.experiment.common import build_model_legend, list_summary_rows
from rnnlab.utils.formatting import join_nonempty

# The values of the CSV column `when`. "after" refers to the parameters that were saved as the best.
TrainingPhase = Literal["before", "after"]

CAPTION = (
    "The norm of the gradient of the last loss with respect to the state, against the lag, which is the number of "
    "time steps between that state and the loss. A model can learn from an input only if the gradient propagates "
    "back to it, so the left panels tend to predict the learning curves. Lines are medians over the probe batch and "
    "over seeds, and bands span the 10th to the 90th percentile of the seeds."
)


class _FlowPanel(NamedTuple):
    condition: str
    phase: TrainingPhase
    curves: dict[str, LagCurve]
    log10_limits: tuple[float, float]

    @property
    def title(self) -> str:
        return join_nonempty(f"{self.phase} training", self.condition)


def build_gradient_flow_section(result_sets: ResultSets) -> Section | None:
    """Draw two panels for each condition, or return None if no run recorded its gradient flow."""
    probed_runs = {}
    for condition, models in result_sets.runs_by_condition.items():
        probed_models = [model_runs for model_runs in models if "flow" in model_runs.histories[0]]
        if probed_models:
            probed_runs[condition] = probed_models
    if not probed_runs:
        return None

    panels = []
    for condition, models in probed_runs.items():
        panels += _build_panel_pair(condition, models)
    summary_lines = []
    blocks: list[Columns] = []
    for panel in panels:
        for model_label, curve in panel.curves.items():
            percentiles = compute_percentiles(curve.log10_values)
            label = format_model_with_condition(model_label, panel.condition)
            summary_lines.append(
                f"{label}, {panel.phase} training: {classify_curve(curve.lags, percentiles.median)}"
            )
            key_columns = {"condition": panel.condition, "model": model_label, "when": panel.phase}
            blocks.append({**key_columns, "lag": curve.lags, **percentiles.to_columns()})

    legend = build_model_legend(list_summary_rows(probed_runs), result_sets.line_styles)
    layout = PanelLayout(max_columns=2, panel_height=3.0 if len(probed_runs) == 1 else 2.0)
    return Section(
        heading="Gradient norm against lag",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=draw_panels(panels, partial(_draw_flows, line_styles=result_sets.line_styles), layout, legend),
        data=concatenate_columns(blocks),
        notes=result_sets.describe_omitted_conditions(),
    )


def _build_panel_pair(condition: str, models: Sequence[ModelRuns]) -> list[_FlowPanel]:
    initial_curves = {model_runs.model_label: _select_flows(model_runs, "before") for model_runs in models}
    trained_curves = {model_runs.model_label: _select_flows(model_runs, "after") for model_runs in models}
    log10_limits = compute_shared_limits([*initial_curves.values(), *trained_curves.values()])
    return [
        _FlowPanel(condition, "before", initial_curves, log10_limits),
        _FlowPanel(condition, "after", trained_curves, log10_limits),
    ]


def _select_flows(model_runs: ModelRuns, phase: TrainingPhase) -> LagCurve:
    """Return the log10 norms, of shape `[lags, seeds]`, at the evaluation that represents `phase`."""
    flows = []
    for history, best_step in zip(model_runs.histories, model_runs.best_updates, strict=True):
        if phase == "before":
            evaluation_index = 0
        elif pd.isna(best_step):
            evaluation_index = -1
        else:
            evaluation_index = int(np.searchsorted(history["step"], best_step))
        flows.append(history["flow"][evaluation_index])
    return LagCurve(model_runs.histories[0]["lags"], np.stack(flows, axis=1))


def _draw_flows(ax: Axes, panel: _FlowPanel, line_styles: Mapping[str, LineStyle]) -> None:
    draw_lag_curves(ax, panel.curves, line_styles, STATE_GRADIENT_LABEL, panel.log10_limits)
