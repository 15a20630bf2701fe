"""Gate statistics: values over time, saturation, implied time scales, and the gradient along the cell path."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnnlab.config.validation import PositiveInt, convert_value
from rnnlab.diagnostics.cost_limits import compute_max_state_size, describe_examples, select_stateful_layers
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.extended_range.arithmetic import combine_log10_norms
from rnnlab.diagnostics.extended_range.network_backward import backpropagate_network
from rnnlab.diagnostics.gate_values import FORGET_GATE, extract_gate_values
from rnnlab.diagnostics.gradient_flow import Flow, build_flow
from rnnlab.diagnostics.number_formatting import format_power_of_ten, format_time_step_count
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.results import (
    Columns,
    DiagnosticResult,
    Result,
    SummaryRow,
    concatenate_columns,
    qualify_name,
)

LOW_SATURATION_THRESHOLD = 0.1
HIGH_SATURATION_THRESHOLD = 0.9
MIN_REPORTED_FRACTION = 0.005  # smaller fractions round to 0%

# The limits of `run_bounded_gates`.
MAX_STORED_ELEMENTS = 4e6
MAX_EXAMPLE_COUNT = 8


class Saturation(NamedTuple):
    """The fractions of a gate's values that are below 0.1 and above 0.9."""

    low_fraction: float
    high_fraction: float

    def __str__(self) -> str:
        clauses = []
        if self.low_fraction >= MIN_REPORTED_FRACTION:
            clauses.append(f"{self.low_fraction:.0%} of its activations below {LOW_SATURATION_THRESHOLD}")
        if self.high_fraction >= MIN_REPORTED_FRACTION:
            clauses.append(f"{self.high_fraction:.0%} of its activations above {HIGH_SATURATION_THRESHOLD}")
        return f"has {' and '.join(clauses)}" if clauses else "is not saturated"


@dataclass(frozen=True, eq=False)
class LayerGates:
    """The gate statistics of one layer.

    Attributes:
        values: `[T, B, H]` for each gate, in time order, with NaN at padding. `"forget"` retains the state.
        saturation: For each gate, the fractions of its values below 0.1 and above 0.9.
        time_scales: `[H]`, -1 / log(mean forget gate): the time steps in which each unit decays to 1/e.
        direct_path_leaf_names: The leaves of the state, such as an LSTM's `c`, that reach their next value
            through no matrix and no activation function.
        log10_norm: `[T, B]` by lag, log10 of the gradient norm of those leaves.
        log10_cell_path: The same for the gradient that flows back in time along the direct paths only.
    """

    values: dict[str, np.ndarray]
    saturation: dict[str, Saturation]
    time_scales: np.ndarray | None
    direct_path_leaf_names: tuple[str, ...]
    log10_norm: np.ndarray | None
    log10_cell_path: np.ndarray | None

    def describe_saturation(self) -> str:
        """Return a clause on the saturation of each gate."""
        if not self.saturation:
            return "the layer has no gates"
        return ", ".join(f"{name} {saturation}" for name, saturation in self.saturation.items())

    def describe_time_scales(self) -> str:
        """Return a clause on the median and the maximum time scale."""
        if self.time_scales is None:
            return "the layer has no forget gate"
        if np.isnan(self.time_scales).all():
            return "the forget gate is not finite"
        median = float(compute_percentiles(self.time_scales).median)
        if median == np.inf:
            return "the median time scale is infinite"
        maximum = np.nanmax(self.time_scales)
        maximum_text = "infinite" if maximum == np.inf else format_time_step_count(maximum)
        median_text = format_time_step_count(median)
        return f"the median time scale is {median_text} time steps, and the maximum is {maximum_text}"

    def describe_cell_path(self) -> str:
        """Return a clause on the ratio of the direct paths' gradient to the full gradient at the longest lag."""
        if self.log10_norm is None or self.log10_cell_path is None:
            return "every path back in time passes through a matrix or an activation function"
        with np.errstate(invalid="ignore"):
            log10_ratios = compute_percentiles(self.log10_cell_path - self.log10_norm).median
        if np.isnan(log10_ratios).all():
            return "no finite gradient reaches the direct path"
        last_index = np.flatnonzero(~np.isnan(log10_ratios))[-1]
        lag = last_index + 1
        if log10_ratios[last_index] == -np.inf:
            return f"the gradient along the direct path is exactly 0 at lag {lag:,}"
        ratio = format_power_of_ten(log10_ratios[last_index])
        leaf_names = " and ".join(self.direct_path_leaf_names)
        return f"at lag {lag:,} the direct path alone gives {ratio} times the gradient norm of {leaf_names}"


@dataclass(frozen=True, eq=False, repr=False)
class Gates(Result):
    """The gate statistics of a model.

    Attributes:
        layers: The `LayerGates` of each layer that has a gate or a direct path: its `values` `[T, B, H]` by
            gate, `saturation`, `time_scales` `[H]`, and the gradient norms `log10_norm` and `log10_cell_path`.
        cues: `[T, B]`, if the probe has cues.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.mingru(2)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 1, 1)))
        >>> rl.diagnostics.gates(probe).layers["cell"].values["forget"].shape
        (5, 1, 2)
    """

    layers: dict[str, LayerGates]
    cues: np.ndarray | None

    def to_columns(self) -> Columns:
        """Return the first example's value of each gate, time step and unit."""
        blocks: list[Columns] = []
        for layer_name, layer in self.layers.items():
            for gate_name, values in layer.values.items():
                time_indices, units = np.indices(values[:, 0].shape).reshape(2, -1)
                blocks.append(
                    {
                        "layer": layer_name,
                        "gate": gate_name,
                        "step": time_indices + 1,
                        "unit": units,
                        "value": values[time_indices, 0, units],
                    }
                )
        return concatenate_columns(blocks)

    def summarize(self) -> list[SummaryRow]:
        """Return the saturation of each gate."""
        rows: list[SummaryRow] = []
        for layer_name, layer in self.layers.items():
            for gate_name, saturation in layer.saturation.items():
                rows.append(
                    {
                        "gate": qualify_name(layer_name, gate_name),
                        f"fraction below {LOW_SATURATION_THRESHOLD}": saturation.low_fraction,
                        f"fraction above {HIGH_SATURATION_THRESHOLD}": saturation.high_fraction,
                    }
                )
        return rows

    def __str__(self) -> str:
        if not self.layers:
            return "the model has no gates."
        clauses = [
            qualify_name(name, f"{layer.describe_time_scales()}; {layer.describe_cell_path()}", ": ")
            for name, layer in self.layers.items()
        ]
        return f"{'; '.join(clauses)}."


def _measure_saturation(values: np.ndarray) -> Saturation:
    valid_count = max(int((~np.isnan(values)).sum()), 1)
    return Saturation(
        low_fraction=float((values < LOW_SATURATION_THRESHOLD).sum() / valid_count),
        high_fraction=float((values > HIGH_SATURATION_THRESHOLD).sum() / valid_count),
    )


def _compute_time_scales(forget_gate: np.ndarray) -> np.ndarray:
    """Return -1 / log(mean of `forget_gate`) for each unit.

    The mean of the logarithm would be dominated by a single value near 0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(forget_gate, axis=(0, 1), dtype=float) / (~np.isnan(forget_gate)).sum((0, 1))
        return np.where(mean >= 1, np.inf, -1 / np.log(mean))


def gates(probe: Probe, *, rows: int = 8, layers: Sequence[str] | None = None) -> Gates:
    """Measure the gates of a model, and the gradient that flows along its cell path alone.

    Gates are the values from 0 to 1 that a cell passes to `record`. In a cell that records nothing, they are
    the sigmoids that multiply another value.

    Args:
        probe: The result of `probe` or `probe_task`.
        rows: The number of examples to analyze, from the start of the batch.
        layers: The names of the layers to analyze. The default is all layers.

    Returns:
        The `Gates` of the layers that have a gate or a direct path.

    Raises:
        InputError: If `rows` is not a positive integer, or a layer name is unknown.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.lstm(2)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 1, 1)))
        >>> list(rl.diagnostics.gates(probe).layers["cell"].values)
        ['forget', 'input', 'output']
    """
    example_count = convert_value("rows", rows, PositiveInt)
    sliced_probe = probe.take_examples(example_count)

    @functools.cache
    def compute_flow(direct_paths_only: bool) -> Flow:
        # The backward pass uses the full batch, so that it shares a compilation with the other diagnostics.
        return build_flow(probe, backpropagate_network(probe, direct_paths_only=direct_paths_only))

    def compute_leaf_norms(
        layer_name: str, leaf_names: Sequence[str], direct_paths_only: bool
    ) -> np.ndarray | None:
        if not leaf_names:
            return None
        leaf_norms = compute_flow(direct_paths_only).parts[layer_name]
        return combine_log10_norms([leaf_norms[name][:, :example_count] for name in leaf_names])

    layer_gates = {}
    for layer in probe.select_layers(layers):
        values, leaf_names = extract_gate_values(sliced_probe, layer)
        if not values and not leaf_names:
            continue
        layer_gates[layer.name] = LayerGates(
            values=values,
            saturation={name: _measure_saturation(gate) for name, gate in values.items()},
            time_scales=_compute_time_scales(values[FORGET_GATE]) if FORGET_GATE in values else None,
            direct_path_leaf_names=leaf_names,
            log10_norm=compute_leaf_norms(layer.name, leaf_names, direct_paths_only=False),
            log10_cell_path=compute_leaf_norms(layer.name, leaf_names, direct_paths_only=True),
        )
    return Gates(layer_gates, None if sliced_probe.cues is None else np.asarray(sliced_probe.cues))


def run_bounded_gates(probe: Probe) -> DiagnosticResult[Gates]:
    """Run `gates` on at most `MAX_LAYER_COUNT` layers, with the example count bounded by `MAX_STORED_ELEMENTS`."""
    selection = select_stateful_layers(probe)
    max_example_count = MAX_STORED_ELEMENTS / probe.sequence_length / compute_max_state_size(probe)
    example_count = int(np.clip(max_example_count, 1, min(probe.batch_size, MAX_EXAMPLE_COUNT)))
    notes = (*selection.notes, f"Gates are measured on {describe_examples(example_count)}.")
    return DiagnosticResult(gates(probe, rows=example_count, layers=selection.names), notes=notes)
