"""Heat maps of the gate activations over time, for the first example."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from rnnlab.diagnostics import Gates
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.gate_statistics import LayerGates
from rnnlab.diagnostics.gate_values import FORGET_GATE
from rnnlab.diagnostics.results import Columns, concatenate_columns
from rnnlab.reporting.figures.annotations import CUE_STYLE, add_color_bar, mark_cues
from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.figures.panels import create_panels
from rnnlab.reporting.figures.scales import set_integer_ticks
from rnnlab.reporting.formatting import prepend_label
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.labeled_results import LabeledResults, format_layer_label
from rnnlab.reporting.subsampling import subsample_indices
from rnnlab.reporting.views.diagnostics.common import MAX_PANEL_COUNT, choose_grid_layout
from rnnlab.utils.formatting import make_omission_notes

MAX_COLUMN_COUNT = 250
MAX_UNIT_COUNT = 64
MIN_ACTIVATION = 0.001
MAX_ACTIVATION = 1 - MIN_ACTIVATION
COLOR_BAR_TICKS = (MIN_ACTIVATION, 0.1, 0.5, 0.9, MAX_ACTIVATION)
CAPTION = (
    "The activation of each gate unit over one example, from 0 (dark) to 1 (bright) on a logit scale. Units are "
    "sorted by time scale, with the longest at the top. In a trained network, vertical stripes may appear at the "
    "cues, the inputs on which the target depends. A saturated gate (below 0.1 or above 0.9) is nearly binary and "
    "learns slowly."
)
DOWNSAMPLING_NOTE = (
    f"A heat map has at most {MAX_UNIT_COUNT} units and {MAX_COLUMN_COUNT} columns. A column that spans several "
    "time steps shows the activation that is furthest from the unit's median."
)


class _Gate(NamedTuple):
    label: str
    name: str
    layer: LayerGates
    cues: np.ndarray | None


class _GateImage(NamedTuple):
    """The downsampled activations of one gate.

    Attributes:
        gate: The gate.
        time_steps_per_column: The number of time steps that each column spans.
        unit_indices: The index of each plotted unit, from bottom to top.
        activations: Shape `[columns, units]`.
    """

    gate: _Gate
    time_steps_per_column: int
    unit_indices: np.ndarray
    activations: np.ndarray


def build_gates_section(models: LabeledResults[Gates]) -> Section:
    """Draw one panel for each gate of each layer."""
    all_gates = _list_gates(models)
    images = [_downsample_activations(gate) for gate in _select_gates(all_gates)]
    notes = []
    if any(_exceeds_image_size(image.gate) for image in images):
        notes.append(DOWNSAMPLING_NOTE)
    notes += make_omission_notes(len(all_gates), MAX_PANEL_COUNT, "gates")

    ungated_models = models.filter_results(lambda gates: not gates.layers)
    summary_lines = ungated_models.build_summary_lines(lambda _: "the model has no gates")
    summary_lines += models.expand_layers(lambda gates: gates.layers).build_summary_lines(
        LayerGates.describe_saturation
    )
    return Section(
        heading="Gate activations over time",
        caption=CAPTION,
        summary_lines=summary_lines,
        figure=_draw_figure(images) if images else None,
        table=models.build_table(Gates.summarize),
        data=concatenate_columns([_build_columns(image) for image in images]) if images else None,
        notes=notes,
    )


def _list_gates(models: LabeledResults[Gates]) -> list[_Gate]:
    gates = []
    for model_label, result in models.results.items():
        for layer_name, layer in result.layers.items():
            label = format_layer_label(model_label, layer_name)
            gates += [_Gate(label, gate_name, layer, result.cues) for gate_name in layer.values]
    return gates


def _select_gates(gates: Sequence[_Gate]) -> list[_Gate]:
    """Select at most `MAX_PANEL_COUNT` gates in their original order, preferring forget gates."""
    indices_by_priority = sorted(range(len(gates)), key=lambda index: gates[index].name != FORGET_GATE)
    return [gates[index] for index in sorted(indices_by_priority[:MAX_PANEL_COUNT])]


def _exceeds_image_size(gate: _Gate) -> bool:
    time_step_count, _, unit_count = gate.layer.values[gate.name].shape
    return time_step_count > MAX_COLUMN_COUNT or unit_count > MAX_UNIT_COUNT


def _compute_logits(activations: ArrayLike) -> np.ndarray:
    """Map activations to a scale that separates 0.99 from 0.999, whose time scales differ by a factor of ten."""
    clipped_activations = np.clip(activations, MIN_ACTIVATION, MAX_ACTIVATION)
    return np.log(clipped_activations / (1 - clipped_activations))


def _downsample_activations(gate: _Gate) -> _GateImage:
    """Keep, in each block of time steps, the activation whose logit is furthest from that of the unit's median."""
    activations = gate.layer.values[gate.name][:, 0]
    valid_indices = np.flatnonzero(~np.isnan(activations).all(axis=1))
    time_step_count = valid_indices.max(initial=0) + 1
    unit_indices = _select_units(gate.layer, activations.shape[1])
    activations = activations[:time_step_count, unit_indices]

    time_steps_per_column = math.ceil(time_step_count / MAX_COLUMN_COUNT)
    padding = -time_step_count % time_steps_per_column
    blocks = np.pad(activations, ((0, padding), (0, 0)), "edge").reshape(
        -1, time_steps_per_column, len(unit_indices)
    )
    medians = compute_percentiles(activations.T).median
    distances = np.abs(_compute_logits(blocks) - _compute_logits(medians))
    extreme_indices = np.nan_to_num(distances, nan=-1).argmax(axis=1, keepdims=True)
    extreme_activations = np.take_along_axis(blocks, extreme_indices, axis=1)[:, 0]
    return _GateImage(gate, time_steps_per_column, unit_indices, extreme_activations)


def _select_units(layer: LayerGates, unit_count: int) -> np.ndarray:
    """Return evenly spaced units, in order of time scale if the layer has one for each unit of the gate."""
    if layer.time_scales is not None and len(layer.time_scales) == unit_count:
        unit_order = np.argsort(layer.time_scales)
    else:
        unit_order = np.arange(unit_count)
    return unit_order[subsample_indices(unit_count, MAX_UNIT_COUNT)]


def _draw_figure(images: Sequence[_GateImage]) -> ReportFigure:
    has_cues = any(image.gate.cues is not None for image in images)
    legend = {"cue": CUE_STYLE} if has_cues else None
    layout = replace(choose_grid_layout(len(images)), panel_height=1.3, left_margin=0.6, right_margin=0.62)
    with create_panels(len(images), layout, legend) as (figure, axes):
        for ax, image in zip(axes, images, strict=True):
            axes_image = _draw_gate_image(ax, image)
        top_right_ax = axes[min(layout.max_columns, len(axes)) - 1]
        tick_labels = {float(_compute_logits(tick)): f"{tick:g}" for tick in COLOR_BAR_TICKS}
        add_color_bar(top_right_ax, axes_image, tick_labels, "gate", shrink_axes=False)
    return figure


def _draw_gate_image(ax: Axes, image: _GateImage) -> AxesImage:
    column_count, unit_count = image.activations.shape
    x_limits = (0.5, column_count * image.time_steps_per_column + 0.5)
    min_logit = float(_compute_logits(MIN_ACTIVATION))
    axes_image = ax.imshow(
        _compute_logits(image.activations.T),
        vmin=min_logit,
        vmax=-min_logit,
        extent=(*x_limits, 0.5, unit_count + 0.5),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        cmap="cividis",
    )
    if image.gate.cues is not None:
        mark_cues(ax, np.flatnonzero(image.gate.cues[:, 0]) + 1, height_fraction=0.99)
    title = prepend_label(image.gate.label, image.gate.name)
    ax.set(title=title, xlabel="time step", ylabel="unit", xlim=x_limits)
    ax.grid(False)
    set_integer_ticks(ax.xaxis)
    set_integer_ticks(ax.yaxis)
    return axes_image


def _build_columns(image: _GateImage) -> Columns:
    column_count, unit_count = image.activations.shape
    first_time_steps = np.arange(column_count) * image.time_steps_per_column + 1
    return {
        "model": image.gate.label,
        "gate": image.gate.name,
        "step": first_time_steps.repeat(unit_count),
        "unit": np.tile(image.unit_indices, column_count),
        "value": image.activations.ravel(),
    }
