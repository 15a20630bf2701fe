"""Gradient norms against lag in groups: one panel for each group, and one curve for each of its members."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from rnnlab.diagnostics import Flow
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.results import Columns, concatenate_columns, qualify_name
from rnnlab.reporting.figures.curves import (
    STATE_GRADIENT_LABEL,
    LagCurve,
    compute_shared_limits,
    draw_lag_curves,
)
from rnnlab.reporting.figures.line_styles import GRAY, LineStyle, assign_line_styles
from rnnlab.reporting.figures.panels import PanelLayout, choose_column_count, draw_panels
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.kinds import FlowGroup
from rnnlab.reporting.views.diagnostics.common import make_one_based_indices

BOUND_STYLE = LineStyle(color=GRAY, linestyle=":", linewidth=1)
CAPTION = "Lines are medians over examples, and bands span the 10th to the 90th percentile."
BOUND_CAPTION = "Dotted lines are Pascanu's upper bound."


class _GroupPanel(NamedTuple):
    title: str
    curves: dict[str, LagCurve]
    log10_bounds: dict[str, np.ndarray]  # The median bound of each curve that has one.


def build_flow_groups_section(groups: Mapping[str, FlowGroup]) -> Section:
    """Draw the groups on a shared scale. A `Jacobians` result adds a curve and a bound for each layer."""
    panels = [_build_panel(title, group) for title, group in groups.items()]
    labels: list[str] = []
    curves: list[LagCurve] = []
    blocks = []
    for panel in panels:
        labels += panel.curves.keys()
        curves += panel.curves.values()
        blocks += [_build_columns(panel, label) for label in panel.curves]

    line_styles = assign_line_styles(labels)
    legend = dict(line_styles)
    caption = CAPTION
    if any(panel.log10_bounds for panel in panels):
        legend["bound"] = BOUND_STYLE
        caption = f"{CAPTION} {BOUND_CAPTION}"
    layout = PanelLayout(max_columns=choose_column_count(len(panels)))
    draw_panel = partial(_draw_group, line_styles=line_styles, log10_limits=compute_shared_limits(curves))
    return Section(
        heading="Gradient norm against lag",
        caption=caption,
        figure=draw_panels(panels, draw_panel, layout, legend),
        data=concatenate_columns(blocks),
    )


def _build_panel(title: str, group: FlowGroup) -> _GroupPanel:
    curves = {}
    log10_bounds = {}
    for key, result in group.items():
        if isinstance(result, Flow):
            curves[str(key)] = _make_curve(result.log10_norm)
            continue
        for layer_name, spectrum in result.layers.items():
            label = qualify_name(layer_name, str(key))
            curves[label] = _make_curve(spectrum.log10_flow)
            if spectrum.log10_bound is not None:
                log10_bounds[label] = compute_percentiles(spectrum.log10_bound).median
    return _GroupPanel(title, curves, log10_bounds)


def _make_curve(log10_norms: np.ndarray) -> LagCurve:
    return LagCurve(make_one_based_indices(len(log10_norms)), log10_norms)


def _draw_group(
    ax: Axes, panel: _GroupPanel, line_styles: Mapping[str, LineStyle], log10_limits: tuple[float, float]
) -> None:
    draw_lag_curves(ax, panel.curves, line_styles, STATE_GRADIENT_LABEL, log10_limits)
    for label, log10_bound in panel.log10_bounds.items():
        ax.plot(panel.curves[label].lags, log10_bound, **BOUND_STYLE | {"color": line_styles[label]["color"]})


def _build_columns(panel: _GroupPanel, label: str) -> Columns:
    curve = panel.curves[label]
    columns: dict[str, ArrayLike] = {"panel": panel.title, "model": label, "lag": curve.lags}
    columns.update(compute_percentiles(curve.log10_values).to_columns())
    if label in panel.log10_bounds:
        columns["log10_bound"] = panel.log10_bounds[label]
    return columns
