"""The gradient norm against lag for each layer, each state component and the inputs."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from rnnlab.diagnostics import Flow
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.gradient_flow import FULL_STATE_LABEL, INPUTS_LABEL
from rnnlab.reporting.figures.annotations import add_inset_legend
from rnnlab.reporting.figures.curves import LagCurve, draw_lag_curves
from rnnlab.reporting.figures.line_styles import ASSIGNMENT_ORDER, DARK_GRAY, LineStyle
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.diagnostics.common import describe_omitted_panels, draw_result_grid
from rnnlab.utils.formatting import take_head_and_tail

MAX_CURVE_COUNT = 8
INPUTS_STYLE = LineStyle(color=DARK_GRAY, linewidth=0.8)
CAPTION = (
    "The norm of the loss gradient with respect to the state of each layer, each component of the state (such as an "
    "LSTM's cell state c and output h), and the input at each lag. Lags are counted in each layer's own direction, "
    "and from the end of the sequence for the inputs."
)


def build_parts_section(flows: LabeledResults[Flow]) -> Section:
    """Draw one panel for each model."""
    return Section(
        heading="Gradient norm by layer, state component and input",
        caption=CAPTION,
        summary_lines=flows.build_summary_lines(_describe_largest_component),
        figure=draw_result_grid(flows, _draw_components),
        table=flows.build_table(Flow.summarize),
        data=flows.build_data(Flow.to_columns),
        notes=describe_omitted_panels(flows),
    )


def _select_curves(flow: Flow) -> dict[str, np.ndarray]:
    """Select the curves of the state components, or those of the layers if there are too many components."""
    curves = flow.get_curves()
    aggregate_names = {name for name, components in flow.parts.items() if len(components) > 1}
    if len(curves) > 2:
        aggregate_names.add(FULL_STATE_LABEL)
    names = [name for name in curves if name not in aggregate_names]
    if len(names) > MAX_CURVE_COUNT and len(flow.layers) != 1:
        names = [name for name in curves if name in flow.layers or name == INPUTS_LABEL]
    return {name: curves[name] for name in take_head_and_tail(names, MAX_CURVE_COUNT)}


def _draw_components(ax: Axes, flow: Flow, _model_style: LineStyle) -> None:
    colors = itertools.cycle(ASSIGNMENT_ORDER)
    curves = {}
    line_styles = {}
    for name, log10_norms in _select_curves(flow).items():
        curves[name] = LagCurve(flow.lags, log10_norms)
        line_styles[name] = INPUTS_STYLE if name == INPUTS_LABEL else LineStyle(color=next(colors))
    draw_lag_curves(ax, curves, line_styles)
    add_inset_legend(ax, line_styles)


def _describe_largest_component(flow: Flow) -> str:
    """Name the component with the largest norm, at the longest lag at which any norm is nonzero."""
    curves = _select_curves(flow)
    names = [name for name in curves if name not in (FULL_STATE_LABEL, INPUTS_LABEL)]
    if not names and not flow.layers:
        return "the model has no state"
    if len(names) < 2:
        return "the state has only one component"
    medians = np.array([compute_percentiles(curves[name]).median for name in names])
    finite_indices = np.flatnonzero(np.isfinite(medians).any(axis=0))
    if len(finite_indices) == 0:
        return "no component has a finite nonzero gradient"
    lag_index = finite_indices[-1]
    largest_name = names[np.nanargmax(medians[:, lag_index])]
    return f"at lag {flow.lags[lag_index]:,} the gradient norm is largest for {largest_name}"
