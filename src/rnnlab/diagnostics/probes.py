"""`Probe`, the input of every diagnostic: a stored forward pass and the gradient of a loss on its outputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from rnnlab.diagnostics.extended_range.arithmetic import HostOrTracedArray, get_array_module
from rnnlab.diagnostics.stable_derivatives import use_stable_derivatives
from rnnlab.execution.options import UnrollOptions
from rnnlab.execution.step_transforms import LayerOutput, ScanArguments
from rnnlab.execution.traversal import build_layer_scan_arguments, gather_layer_input
from rnnlab.nn.layer import INPUT_NAME, Layer
from rnnlab.nn.linear import Linear
from rnnlab.nn.network import Model, Network, as_network
from rnnlab.utils.errors import make_unknown_name_error
from rnnlab.utils.pytrees import PyTree, expand_trailing_axes, is_inexact

SINGLE_LEAF_NAME = "state"  # the public leaf name of a state that is a single array


class LagIndex(NamedTuple):
    """The mapping from lags to time steps, as `[T, B]` arrays by lag and example.

    Attributes:
        time_indices: The index of the lag's time step in execution order.
        valid_mask: False where the lag exceeds the example's length.
    """

    time_indices: np.ndarray
    valid_mask: np.ndarray


class Probe(struct.PyTreeNode):
    """A forward pass with all of its states, and the gradient of a loss with respect to its outputs.

    Create one with `probe` or `probe_task`, and pass it to a diagnostic. Dicts are keyed by layer name.

    Attributes:
        model: The cell or network.
        params: The parameters, in at least float32.
        state: The initial state, or None for the result of `model.start`.
        options: The options of the forward pass.
        input_states: The state that enters each time step, `[T, B, ...]` in the layer's execution order.
        ys: The outputs of each layer, and the inputs under `"x"`, in time order.
        overflowed: `[B]`, true where the forward pass overflowed.
        lag_mask: `[T, B]`, true at the time steps that have a lag, or None if all do.
        output_cotangents: The gradient of the loss with respect to the model's `ys`.
        kl_cotangents: `[T, B]`, the gradient of the loss with respect to a latent model's KL terms.
        readout: The map from `ys` to predictions, if the loss is a task's.
        cues: `[T, B]`, true at the inputs to mark in figures.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> rl.diagnostics.probe(cell, cell.init(jax.random.key(0), 1), np.ones((5, 2, 1)))
        Probe(sequence_length=5, batch_size=2, layers=['cell'])
    """

    model: Model = struct.field(pytree_node=False)
    params: dict[str, PyTree]
    state: dict[str, PyTree] | None
    options: UnrollOptions
    input_states: dict[str, PyTree]
    ys: dict[str, Array]
    overflowed: HostOrTracedArray
    lag_mask: Array | None = None
    output_cotangents: PyTree = None
    kl_cotangents: Array | None = None
    readout: Linear | None = None
    cues: Array | None = None

    def __repr__(self) -> str:
        return (
            f"Probe(sequence_length={self.sequence_length}, batch_size={self.batch_size}, "
            f"layers={list(self.input_states)})"
        )

    @property
    def network(self) -> Network:
        """The model as a network."""
        return as_network(self.model)

    @property
    def shape(self) -> tuple[int, ...]:
        """The pair `(T, B)`."""
        return self.ys[INPUT_NAME].shape[:2]

    @property
    def sequence_length(self) -> int:
        """The number of time steps, T."""
        return self.shape[0]

    @property
    def batch_size(self) -> int:
        """The number of examples, B."""
        return self.shape[1]

    @property
    def dense_lag_mask(self) -> np.ndarray:
        """`lag_mask` as an array even if all time steps have a lag."""
        if self.lag_mask is None:
            return np.ones(self.shape, bool)
        return get_array_module(self.lag_mask).asarray(self.lag_mask)

    def build_loop(self, layer: Layer, xs: Array | None = None) -> ScanArguments:
        """Build the differentiable time loop of `layer` over `xs`, by default its input in the forward pass."""
        xs = gather_layer_input(layer, self.ys) if xs is None else xs
        return build_differentiable_loop(self.network, layer, self.params, xs, self.state, self.options)

    def take_examples(self, count: int) -> "Probe":
        """Return the probe of the first `count` examples."""
        if count >= self.batch_size:
            return self

        def slice_leaves(tree: PyTree, index: slice | tuple[slice, slice]) -> PyTree:
            # Slicing in NumPy avoids compiling a program for each shape.
            return jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf)[index]), tree)

        sequence_index = np.s_[:, :count]
        return self.replace(
            state=slice_leaves(self.state, np.s_[:count]),
            overflowed=slice_leaves(self.overflowed, np.s_[:count]),
            options=self.options.replace(mask=slice_leaves(self.options.mask, sequence_index)),
            input_states=slice_leaves(self.input_states, sequence_index),
            ys=slice_leaves(self.ys, sequence_index),
            lag_mask=slice_leaves(self.lag_mask, sequence_index),
            output_cotangents=slice_leaves(self.output_cotangents, sequence_index),
            kl_cotangents=slice_leaves(self.kl_cotangents, sequence_index),
            cues=slice_leaves(self.cues, sequence_index),
        )

    def select_layers(self, names: Sequence[str] | None = None) -> list[Layer]:
        """Return the layers called `names`, by default all. An unknown name raises `InputError`."""
        if names is None:
            return list(self.network.layers)
        requested_names = [names] if isinstance(names, str) else names
        layers_by_name = {layer.name: layer for layer in self.network.layers}
        for name in requested_names:
            if name not in layers_by_name:
                raise make_unknown_name_error("layer", name, layers_by_name)
        return [layers_by_name[name] for name in requested_names]

    def build_lag_index(self, reverse: bool = False) -> LagIndex:
        """Return the index of each lag in the execution order of a layer with the direction `reverse`."""
        xp = get_array_module(self.lag_mask)
        lag_mask = self.dense_lag_mask
        mask_in_lag_order = lag_mask if reverse else lag_mask[::-1]
        time_indices = self.sequence_length - 1 - xp.argsort(~mask_in_lag_order, axis=0, stable=True)
        return LagIndex(time_indices, xp.arange(self.sequence_length)[:, None] < lag_mask.sum(0))

    def order_by_lag(self, values: np.ndarray, reverse: bool = False) -> np.ndarray:
        """Reorder `[T, B, ...]` values from execution order to lag order, with NaN past an example's length."""
        if self.lag_mask is None:
            return values[::-1]
        xp = get_array_module(values, self.lag_mask)
        lag_index = self.build_lag_index(reverse)
        reordered_values = xp.asarray(values)[lag_index.time_indices, np.arange(self.batch_size)]
        return xp.where(expand_trailing_axes(lag_index.valid_mask, values), reordered_values, np.nan)

    def make_last_step_cotangents(self, direction: ArrayLike = 1.0) -> np.ndarray:
        """Return `output_cotangents` for the loss `y · direction`, with `y` at each output layer's last step."""
        xp = get_array_module(self.lag_mask, direction)
        lag_mask = self.dense_lag_mask
        indicators = []
        for layer in self.network.output_layers:
            lags = xp.cumsum(lag_mask, 0) if layer.reverse else xp.cumsum(lag_mask[::-1], 0)[::-1]
            y = self.ys[layer.name]
            is_last_step = (lag_mask & (lags == 1)).astype(y.dtype)
            indicators.append(xp.broadcast_to(expand_trailing_axes(is_last_step, y), y.shape))
        indicator = xp.concatenate(indicators, -1)
        return indicator * xp.asarray(direction, indicator.dtype)


def build_precise_loop(
    network: Network,
    layer: Layer,
    params: Mapping[str, PyTree],
    xs: Array,
    state: Mapping[str, PyTree] | None,
    options: UnrollOptions,
) -> ScanArguments:
    """Call `build_layer_scan_arguments` with full-precision matrix products.

    An accelerator's default precision is 8 to 10 bits, and the error accumulates over long products.
    """
    with jax.default_matmul_precision("highest"):
        loop = build_layer_scan_arguments(network, layer, params, xs, state, options)

    def run_precise_step(state: PyTree, step_input: PyTree) -> tuple[PyTree, LayerOutput]:
        with jax.default_matmul_precision("highest"):
            return loop.step(state, step_input)

    return loop._replace(step=run_precise_step)


def build_differentiable_loop(
    network: Network,
    layer: Layer,
    params: Mapping[str, PyTree],
    xs: Array,
    state: Mapping[str, PyTree] | None,
    options: UnrollOptions,
) -> ScanArguments:
    """Call `build_precise_loop` with tanh and sigmoid derivatives that are accurate in saturation."""
    loop = build_precise_loop(network, layer, params, xs, state, options)
    return loop._replace(step=use_stable_derivatives(loop.step))


def get_state_leaf_names(state: PyTree) -> list[str]:
    """Return the field name, key or index of each inexact leaf of `state`."""
    paths = [path for path, leaf in jax.tree.leaves_with_path(state) if is_inexact(leaf)]
    return [jax.tree_util.keystr(path, simple=True, separator=".") or SINGLE_LEAF_NAME for path in paths]
