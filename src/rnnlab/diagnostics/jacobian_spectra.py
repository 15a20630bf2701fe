"""Spectra of the step Jacobians: Lyapunov exponents, singular values, eigenvalues and Pascanu's bound.

Each layer is analyzed with its inputs held fixed. A network's Jacobian is block triangular, so its Lyapunov
spectrum is the union of the spectra of its layers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rnnlab.config.validation import PositiveInt, convert_value
from rnnlab.diagnostics.cost_limits import compute_max_state_size, describe_examples, select_stateful_layers
from rnnlab.diagnostics.curves import compute_percentiles
from rnnlab.diagnostics.gradient_flow import flow
from rnnlab.diagnostics.jacobian_products import compute_spectral_norm, measure_jacobian_products
from rnnlab.diagnostics.number_formatting import format_time_step_count
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.results import (
    Columns,
    DiagnosticResult,
    Result,
    SummaryRow,
    concatenate_columns,
    qualify_name,
)
from rnnlab.diagnostics.tangents import count_state_elements
from rnnlab.nn.graph import propagate_forward
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree

STEP_JACOBIAN = "step Jacobian"  # a key of `Spectrum.eigenvalues`, and a value in eigenvalues.csv
MAX_FULL_SPECTRUM_SIZE = 256  # the largest state size for which all exponents are computed by default
LEADING_EXPONENT_COUNT = 32  # the default exponent count for a larger state
MAX_EIGENPROBLEM_SIZE = 512
ZERO_EXPONENT_TOLERANCE = 1e-5

# The limits of `run_bounded_jacobians`.
MAX_QR_OPERATIONS = 4e8  # time steps × examples × N³, for each layer
MIN_QR_TIME_STEPS = 50
MAX_QR_TIME_STEPS = 200
MAX_TWO_EXAMPLE_STATE_SIZE = 64  # a larger state is analyzed in one example


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The spectra of one layer, from K of its N state directions in R examples. NaN means not measured.

    Attributes:
        exponents: `[K, R]` Lyapunov exponents in nats per time step, in descending order.
        lags: `[L]` numbers of time steps k, up to the number that was analyzed.
        log10_singular: `[L, K, R]`, of the product of the last k Jacobians. Lower bounds if K < N.
        eigenvalues: Those of each gate's recurrent matrix, and of one example's last Jacobian.
        log10_gain: The upper bound on the growth of the gradient norm in one time step. It is
            max |φ′| ‖W‖₂ for an Elman network, and otherwise the largest observed ‖J‖₂, or NaN if K < N.
        max_activation_derivative: max |φ′| for an Elman network, and otherwise None.
        log10_flow: `[T, R]`, the measured gradient norm in these examples.
        log10_bound: `[T, R]`, Pascanu's bound: the norm at lag 1, times the gain for each further lag. None
            if the loss also enters this layer at earlier time steps.
        state_size: N.
    """

    exponents: np.ndarray
    lags: np.ndarray
    log10_singular: np.ndarray
    eigenvalues: dict[str, np.ndarray]
    log10_gain: float
    max_activation_derivative: float | None
    log10_flow: np.ndarray
    log10_bound: np.ndarray | None
    state_size: int

    @property
    def median_exponents(self) -> np.ndarray:
        """`[K]`, the median of each Lyapunov exponent over the examples."""
        return compute_percentiles(self.exponents).median

    def summarize(self) -> SummaryRow:
        """Return the main statistics as one row of a table."""
        return {
            "state size": self.state_size,
            "largest exponent": self.median_exponents[0],
            "exponents above -0.01": int((self.median_exponents > -0.01).sum()),
            "maximum gain per time step": 10**self.log10_gain,
        }

    def __str__(self) -> str:
        largest_exponent = self.median_exponents[0]
        if np.isnan(largest_exponent):
            return "the Jacobians are not finite"
        if largest_exponent == -np.inf:
            return "the product of the Jacobians is exactly 0"
        prefix = (
            f"the largest Lyapunov exponent is {largest_exponent:.3g}, so the norm of the leading direction"
        )
        if abs(largest_exponent) < ZERO_EXPONENT_TOLERANCE:
            return f"{prefix} is constant"
        change = "halves" if largest_exponent < 0 else "doubles"
        return f"{prefix} {change} every {format_time_step_count(math.log(2) / abs(largest_exponent))} time steps"


@dataclass(frozen=True, eq=False, repr=False)
class Jacobians(Result):
    """The spectra of a model's step Jacobians.

    Attributes:
        layers: The `Spectrum` of each layer that has a state: its `exponents` `[K, R]`,
            `log10_singular`, `eigenvalues`, `log10_gain` and `log10_bound`.

    Examples:
        >>> import jax.numpy as jnp, rnnlab as rl
        >>> start = lambda params, batch_size: jnp.zeros((batch_size, 1))
        >>> cell = rl.Cell(None, start, lambda params, h, x: (0.5 * h + x, h))
        >>> jacobians = rl.diagnostics.jacobians(rl.diagnostics.probe(cell, {}, jnp.ones((5, 1, 1))))
        >>> jacobians.exponents.round(3).tolist()
        [-0.693]
    """

    layers: dict[str, Spectrum]

    @property
    def exponents(self) -> np.ndarray:
        """The median Lyapunov exponents of all layers, in nats per time step, in descending order."""
        layer_exponents = [spectrum.median_exponents for spectrum in self.layers.values()]
        return -np.sort(-np.concatenate([np.zeros(0), *layer_exponents]))

    def to_columns(self) -> Columns:
        """Return the median Lyapunov exponents of each layer."""
        blocks: list[Columns] = []
        for name, spectrum in self.layers.items():
            ranks = np.arange(1, len(spectrum.exponents) + 1)
            blocks.append({"layer": name, "rank": ranks, "exponent": spectrum.median_exponents})
        return concatenate_columns(blocks)

    def summarize(self) -> list[SummaryRow]:
        """Return the main statistics of each layer."""
        return [{"layer": name, **spectrum.summarize()} for name, spectrum in self.layers.items()]

    def __str__(self) -> str:
        if not self.layers:
            return "the model has no state, and so no Jacobian."
        clauses = [qualify_name(name, str(spectrum), ": ") for name, spectrum in self.layers.items()]
        return f"{'; '.join(clauses)}."


def _has_cotangent_only_at_last_time_step(probe: Probe, layer: Layer) -> bool:
    """Return whether the gradient of the loss reaches the output of `layer` at no time step but its last."""

    def depends_on_layer(other_layer: Layer, source_dependencies: list[bool]) -> bool:
        return other_layer.name == layer.name or any(source_dependencies)

    dependencies = propagate_forward(probe.network.layers, False, depends_on_layer)
    for other_layer in probe.network.layers:
        is_consumer = dependencies[other_layer.name] and other_layer.name != layer.name
        preserves_last_step = other_layer.is_pointwise and other_layer.reverse == layer.reverse
        if is_consumer and not preserves_last_step:
            return False
    is_earlier_step = probe.make_last_step_cotangents() == 0
    return not ((np.asarray(probe.output_cotangents) != 0) & is_earlier_step).any()


def _compute_pascanu_bound(log10_flow: np.ndarray, log10_gain: float, max_lag: int) -> np.ndarray:
    """Extrapolate the norm at lag 1 by the gain, up to `max_lag` and each example's length."""
    log10_growth = np.r_[0, np.arange(1, len(log10_flow)) * log10_gain]  # 0 * -inf would be NaN
    log10_bound = log10_flow[0] + log10_growth[:, None]
    log10_bound[max_lag:] = np.nan
    log10_bound[np.isnan(log10_flow)] = np.nan
    return log10_bound


def _select_finite_matrices(blocks: dict[str, PyTree]) -> dict[str, np.ndarray]:
    matrices = {name: np.asarray(block, np.result_type(block.dtype, float)) for name, block in blocks.items()}
    return {name: matrix for name, matrix in matrices.items() if np.isfinite(matrix).all()}


def _compute_spectrum(
    probe: Probe, layer: Layer, log10_flow: np.ndarray, max_time_step_count: int, exponent_count: int | None
) -> Spectrum:
    state_size = count_state_elements(probe.input_states[layer.name], leading_axis_count=2)
    if exponent_count is None:
        exponent_count = state_size if state_size <= MAX_FULL_SPECTRUM_SIZE else LEADING_EXPONENT_COUNT
    statistics = measure_jacobian_products(probe, layer, max_time_step_count, min(exponent_count, state_size))

    matrices = _select_finite_matrices(statistics.recurrent_matrices.blocks)
    elman_derivative = statistics.recurrent_matrices.max_activation_derivative
    if elman_derivative is not None and matrices:
        (recurrent_matrix,) = matrices.values()
        max_activation_derivative = float(elman_derivative)
        gain = max_activation_derivative * compute_spectral_norm(recurrent_matrix)
        max_bound_lag = len(log10_flow)
    else:
        # An observed gain holds only for the time steps that were analyzed.
        max_activation_derivative = None
        gain = statistics.max_jacobian_norm
        max_bound_lag = statistics.lags[-1]
    log10_gain = math.log10(gain) if gain != 0 else -np.inf
    has_bound = not np.isnan(gain) and _has_cotangent_only_at_last_time_step(probe, layer)

    if statistics.last_jacobian is not None:
        matrices[STEP_JACOBIAN] = statistics.last_jacobian
    eigenvalues = {
        name: np.linalg.eigvals(matrix) + 0j
        for name, matrix in matrices.items()
        if len(matrix) <= MAX_EIGENPROBLEM_SIZE
    }
    return Spectrum(
        exponents=statistics.exponents,
        lags=statistics.lags,
        log10_singular=statistics.log10_singular,
        eigenvalues=eigenvalues,
        log10_gain=log10_gain,
        max_activation_derivative=max_activation_derivative,
        log10_flow=log10_flow,
        log10_bound=_compute_pascanu_bound(log10_flow, log10_gain, max_bound_lag) if has_bound else None,
        state_size=state_size,
    )


def jacobians(
    probe: Probe,
    *,
    steps: int = 1000,
    rows: int = 4,
    count: int | None = None,
    layers: Sequence[str] | None = None,
) -> Jacobians:
    """Compute the spectra of each layer's step Jacobians and of their products.

    Args:
        probe: The result of `probe` or `probe_task`.
        steps: The maximum number of valid time steps to analyze, from the end of each example.
        rows: The number of examples to analyze, from the start of the batch.
        count: The number of Lyapunov exponents. By default it is all of them for a state of up to 256
            elements, and otherwise the leading 32.
        layers: The names of the layers to analyze. The default is all layers.

    Returns:
        The `Jacobians` of the layers that have a state.

    Raises:
        InputError: If `steps`, `rows` or `count` is not a positive integer, or a layer name is unknown.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(3)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
        >>> rl.diagnostics.jacobians(probe).layers["cell"].exponents.shape
        (3, 2)
    """
    max_time_step_count = convert_value("steps", steps, PositiveInt)
    example_count = convert_value("rows", rows, PositiveInt)
    exponent_count = convert_value("count", count, PositiveInt | None)
    sliced_probe = probe.take_examples(example_count)
    layer_flows = flow(probe).layers
    spectra = {}
    for layer in probe.select_layers(layers):
        if layer.name in layer_flows:
            log10_flow = layer_flows[layer.name][:, :example_count]
            spectra[layer.name] = _compute_spectrum(
                sliced_probe, layer, log10_flow, max_time_step_count, exponent_count
            )
    return Jacobians(spectra)


def run_bounded_jacobians(probe: Probe) -> DiagnosticResult[Jacobians]:
    """Run `jacobians` on a bounded number of layers and examples, with `MAX_QR_OPERATIONS` limiting `steps`."""
    selection = select_stateful_layers(probe)
    state_size = compute_max_state_size(probe)
    example_count = min(2 if state_size <= MAX_TWO_EXAMPLE_STATE_SIZE else 1, probe.batch_size)
    time_step_limit = np.clip(
        MAX_QR_OPERATIONS / example_count / state_size**3, MIN_QR_TIME_STEPS, MAX_QR_TIME_STEPS
    )
    time_step_count = int(min(time_step_limit, probe.sequence_length))
    notes = list(selection.notes)
    notes.append(
        f"Jacobians are measured on the last {time_step_count:,} time steps of {describe_examples(example_count)}."
    )
    if state_size > MAX_FULL_SPECTRUM_SIZE:
        notes.append(
            f"In states of over {MAX_FULL_SPECTRUM_SIZE} elements, only {LEADING_EXPONENT_COUNT} directions are "
            "propagated, so the singular values are lower bounds. Eigenvalues are omitted for matrices of over "
            f"{MAX_EIGENPROBLEM_SIZE} rows."
        )
    result = jacobians(probe, steps=time_step_count, rows=example_count, layers=selection.names)
    return DiagnosticResult(result, notes=tuple(notes))
