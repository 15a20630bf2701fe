"""Gradient flow: the norm of the loss's gradient with respect to the state, as a function of the lag."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rnnlab.diagnostics.curves import Verdict, classify_curve, compute_percentiles
from rnnlab.diagnostics.extended_range.arithmetic import (
    Scaled,
    combine_log10_norms,
    compute_log10,
    get_array_module,
)
from rnnlab.diagnostics.extended_range.network_backward import (
    NetworkBackwardResult,
    backpropagate_network,
    run_backward_pass,
)
from rnnlab.diagnostics.model_probes import probe as probe_model
from rnnlab.diagnostics.number_formatting import format_power_of_ten
from rnnlab.diagnostics.probes import Probe, get_state_leaf_names
from rnnlab.diagnostics.results import (
    Columns,
    DiagnosticResult,
    Result,
    SummaryRow,
    concatenate_columns,
    qualify_name,
)
from rnnlab.diagnostics.task_probes import probe_task
from rnnlab.execution.options import Lengths
from rnnlab.models.predictor import Predictor
from rnnlab.nn.graph import propagate_backward
from rnnlab.nn.layer import INPUT_NAME, Layer
from rnnlab.nn.network import Model, Network
from rnnlab.tasks import Batch
from rnnlab.utils.pytrees import PyTree

# Values of the column `of` in `Flow.table()` and parts.csv.
FULL_STATE_LABEL = "whole state"
INPUTS_LABEL = "inputs"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Flow(Result):
    """log10 of gradient norms as `[T, B]` arrays, by lag and example.

    Lag k is the state that enters the k-th valid time step from the end, in each layer's own direction. An
    exact zero is -inf, and lags past an example's length are NaN.

    Attributes:
        lags: The integers from 1 to T.
        log10_norm: The norm of dloss/dstate over the full state.
        layers: The same for each layer that has a state.
        parts: The same for each array of each layer's state, as in `parts["cell"]["c"]`.
        inputs: The norm of dloss/dx at the k-th time step from the end, or None for integer inputs.
        overflowed: `[B]`, true where the forward pass overflowed. Norms that depend on the overflow are NaN.
        two_way: The layers, and the input `"x"`, that feed a layer of the opposite direction. The gradient
            enters them at both ends, so their curves do not measure decay, and `verdict` excludes them.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.lstm(2)
        >>> flow = rl.gradient_flow(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
        >>> flow.parts["cell"]["c"].shape
        (5, 2)
    """

    lags: np.ndarray
    log10_norm: np.ndarray
    layers: dict[str, np.ndarray]
    parts: dict[str, dict[str, np.ndarray]]
    inputs: np.ndarray | None
    overflowed: np.ndarray
    two_way: tuple[str, ...] = field(default=(), metadata={"static": True})

    @property
    def log10_median(self) -> np.ndarray:
        """`[T]`, the median of `log10_norm` over the examples."""
        return compute_percentiles(self.log10_norm).median

    @property
    def verdict(self) -> Verdict:
        """The classification of the median curve as vanishing, steady or exploding."""
        unidirectional_curves = [curve for name, curve in self.layers.items() if name not in self.two_way]
        # A layer without a gradient at lag 1, such as a reversed one under a loss on ys[-1], is also excluded.
        nonzero_curves = [curve for curve in unidirectional_curves if (curve[0] > -np.inf).any()]
        curves = nonzero_curves if nonzero_curves else unidirectional_curves
        log10_norm = combine_log10_norms(curves) if 0 < len(curves) < len(self.layers) else self.log10_norm
        return classify_curve(self.lags, compute_percentiles(log10_norm).median)

    @staticmethod
    def pooled(flows: Sequence["Flow"]) -> "Flow":
        """Concatenate the examples of several flows, such as those of several seeds.

        Args:
            flows: Flows of the same model and sequence length.

        Returns:
            A flow whose batch size is the sum of theirs.

        Examples:
            >>> import jax, numpy as np, rnnlab as rl
            >>> cell = rl.cells.srn(2)
            >>> xs = np.ones((5, 2, 1))
            >>> flows = [rl.gradient_flow(cell, cell.init(jax.random.key(seed), 1), xs) for seed in range(3)]
            >>> rl.diagnostics.Flow.pooled(flows).log10_norm.shape
            (5, 6)
        """
        pooled_flow = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *flows)
        return replace(pooled_flow, lags=flows[0].lags)

    def get_curves(self) -> dict[str, np.ndarray]:
        """Return the `[T, B]` curves by label: the full state, any multiple layers or leaves, and the inputs."""
        curves = {FULL_STATE_LABEL: self.log10_norm}
        for layer_name, leaf_curves in self.parts.items():
            if len(self.layers) > 1:
                curves[layer_name] = self.layers[layer_name]
            if len(leaf_curves) > 1:
                curves |= {
                    qualify_name(layer_name, leaf_name): curve for leaf_name, curve in leaf_curves.items()
                }
        if self.inputs is not None:
            curves[INPUTS_LABEL] = self.inputs
        return curves

    def to_columns(self) -> Columns:
        """Return the percentiles of each curve at each lag."""
        blocks: list[Columns] = [
            {"of": label, "lag": self.lags, **compute_percentiles(curve).to_columns()}
            for label, curve in self.get_curves().items()
        ]
        return concatenate_columns(blocks)

    def summarize(self) -> list[SummaryRow]:
        """Return the verdict of each curve."""
        bidirectional_labels = set()
        for name in self.two_way:
            bidirectional_labels.add(INPUTS_LABEL if name == INPUT_NAME else name)
            bidirectional_labels.update(
                qualify_name(name, leaf_name) for leaf_name in self.parts.get(name, ())
            )
        rows: list[SummaryRow] = []
        for label, curve in self.get_curves().items():
            if label in bidirectional_labels:
                rows.append({"gradient of": label, "verdict": "gradient enters at both ends"})
                continue
            median = compute_percentiles(curve).median
            verdict = self.verdict if label == FULL_STATE_LABEL else classify_curve(self.lags, median)
            rows.append(
                {
                    "gradient of": label,
                    "verdict": verdict.kind,
                    "log10 change per time step": verdict.rate,
                    "lag of 1,000-fold change": verdict.lag_1000,
                    "norm ratio": format_power_of_ten(verdict.change),
                }
            )
        return rows

    def __str__(self) -> str:
        if get_array_module(self) is not np or np.ndim(self.log10_norm) != 2:
            return f"log10 norms of shape {np.shape(self.log10_norm)}."
        overflow_count = int(np.sum(self.overflowed))
        if overflow_count == 0:
            return str(self.verdict)
        return f"{self.verdict} The forward pass overflowed in {overflow_count} of {len(self.overflowed)} examples."


def compute_log10_by_lag(probe: Probe, norms: Scaled, reverse: bool = False) -> np.ndarray:
    """Convert `[T, B]` norms in execution order to logarithms in lag order."""
    xp = get_array_module(probe, norms)
    log10_norms = compute_log10(norms)
    # After an overflow, a ReLU compares with NaN and propagates no gradient, which is not an exact zero.
    is_spurious_zero = xp.asarray(probe.overflowed) & (log10_norms == -np.inf)
    return probe.order_by_lag(xp.where(is_spurious_zero, np.nan, log10_norms), reverse)


def _find_bidirectional_sources(network: Network) -> list[str]:
    """Return the layers, and `INPUT_NAME`, whose gradient passes through a layer of the opposite direction."""

    def propagate_directions(layer: Layer, consumer_directions: list[bool]) -> list[tuple[str, bool]]:
        directions = set(consumer_directions)
        # A pointwise layer moves no gradient in time. Its direction only selects where the loss reads it.
        if not layer.is_pointwise or layer.name in network.outputs:
            directions.add(layer.reverse)
        return [(source, reverse) for source in layer.sources for reverse in directions]

    consumer_directions = propagate_backward(network.layers, [], propagate_directions)
    directions = {INPUT_NAME: False} | {layer.name: layer.reverse for layer in network.layers}
    return [name for name, reverse in directions.items() if (not reverse) in consumer_directions[name]]


def build_flow(probe: Probe, backward_result: NetworkBackwardResult) -> Flow:
    """Build a `Flow` from the norms in `backward_result`, reordered by lag."""
    # `jit` would sort the keys of a plain dict.
    leaf_curves: dict[str, dict[str, np.ndarray]] = OrderedDict()
    layers: dict[str, np.ndarray] = OrderedDict()
    for layer in probe.network.layers:
        state_norms = backward_result.state_norms[layer.name]
        curves = [compute_log10_by_lag(probe, norms, layer.reverse) for norms in state_norms]
        if curves:
            leaf_names = get_state_leaf_names(probe.input_states[layer.name])
            leaf_curves[layer.name] = OrderedDict(zip(leaf_names, curves, strict=True))
            layers[layer.name] = combine_log10_norms(curves)
    if layers:
        log10_norm = combine_log10_norms(list(layers.values()))
    else:
        log10_norm = probe.order_by_lag(np.full(probe.shape, -np.inf))
    input_norms = backward_result.input_norms
    return Flow(
        lags=np.arange(1, probe.sequence_length + 1),
        log10_norm=log10_norm,
        layers=layers,
        parts=leaf_curves,
        inputs=None if input_norms is None else compute_log10_by_lag(probe, input_norms),
        overflowed=get_array_module(probe).asarray(probe.overflowed),
        two_way=tuple(
            name for name in _find_bidirectional_sources(probe.network) if name in (INPUT_NAME, *layers)
        ),
    )


def flow(probe: Probe) -> Flow:
    """Compute the gradient norm at every lag, for the full state, each layer, each state leaf and the inputs.

    Args:
        probe: The result of `probe` or `probe_task`.

    Returns:
        A `Flow` of `[T, B]` arrays.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> probe = rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
        >>> rl.diagnostics.flow(probe).log10_norm.shape
        (5, 2)
    """
    return build_flow(probe, backpropagate_network(probe))


def gradient_flow(
    model: Model,
    params: PyTree,
    xs: ArrayLike,
    loss: Callable[[Array], Array] | None = None,
    *,
    lengths: Lengths | None = None,
    mask: ArrayLike | None = None,
    state: PyTree = None,
    window: int | None = None,
    key: Array | None = None,
) -> Flow:
    """Compute the norm of dloss/dstate at every lag, accurately even far outside the range of a float.

    Args:
        model: A cell or a network.
        params: The model's parameters.
        xs: `[T, B, D]` inputs.
        loss: Maps `ys` `[T, B, H]` to a scalar. By default it is the sum of each example's last valid output.
        lengths: `[B]` sequence lengths.
        mask: `[T, B]`, false at padding.
        state: The initial state. By default it is `model.start(params, B)`.
        window: Stop the gradient every `window` time steps, as `unroll` does.
        key: The PRNG key for a stochastic cell.

    Returns:
        A `Flow` of `[T, B]` arrays.

    Raises:
        InputError: If an argument has the wrong shape or value, or `loss` does not return a real scalar.

    Examples:
        >>> import jax.numpy as jnp, rnnlab as rl
        >>> start = lambda params, batch_size: jnp.zeros((batch_size, 1))
        >>> cell = rl.Cell(None, start, lambda params, h, x: (0.5 * h + x, 0.5 * h + x))
        >>> flow = rl.gradient_flow(cell, {}, jnp.ones((1000, 1, 1)))
        >>> flow.verdict.kind, round(flow.log10_norm[-1, 0])
        ('vanishing', -301)
    """
    probe = probe_model(
        model, params, xs, loss, lengths=lengths, mask=mask, state=state, window=window, key=key
    )
    return build_flow(probe, backpropagate_network(probe, norms_only=True))


def compute_task_flow(predictor: Predictor, params: PyTree, batch: Batch) -> Array:
    """Compute `flow(probe_task(...)).log10_norm` by the shared-exponent pass alone, under `jit` or `vmap`."""
    probe = probe_task(predictor, params, batch)
    return jnp.asarray(build_flow(probe, run_backward_pass(probe)).log10_norm)


def run_bounded_flow(probe: Probe) -> DiagnosticResult[Flow]:
    """Run `flow`, which costs about one backward pass and needs no limit."""
    return DiagnosticResult(flow(probe))
