"""Extraction of a layer's gate values from a probe."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnnlab.diagnostics.probes import Probe, get_state_leaf_names
from rnnlab.diagnostics.step_analysis import INFERRED_GATE_PREFIX, StepAnalysis, replace_steps
from rnnlab.execution.traversal import reverse_if_backward
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves

# Names that cells pass to `record`.
FORGET_GATE = "forget"
NON_GATE_NAMES = ("candidate", "kl")


class GateValues(NamedTuple):
    """The gates of one layer.

    Attributes:
        gates: `[T, B, H]` values by name, in time order, with NaN at padding. The forget gate is first.
        direct_path_leaf_names: The names of the state leaves that have a direct path.
    """

    gates: dict[str, np.ndarray]
    direct_path_leaf_names: tuple[str, ...]


class _NamedValues(NamedTuple):
    """The named values of a layer, and the names of its state leaves that have a direct path.

    The leaf names are dict keys, because a compiled function can return strings only in a pytree's structure.
    """

    values: dict[str, Array]
    direct_path_leaf_names: dict[str, None]


def extract_gate_values(probe: Probe, layer: Layer) -> GateValues:
    """Return the layer's named values that lie between 0 and 1, and its forget gate."""
    named_values = _compute_named_values(probe, layer.name)
    mask = probe.options.mask
    valid_mask = np.ones(probe.shape, bool) if mask is None else np.asarray(mask)
    gates: dict[str, np.ndarray] = {}
    for name in sorted(named_values.values, key=lambda name: name != FORGET_GATE):
        values = reverse_if_backward(layer, np.asarray(named_values.values[name]))
        if name in NON_GATE_NAMES or values.shape[:2] != probe.shape or np.iscomplexobj(values):
            continue
        values = np.where(valid_mask[..., None], values.reshape(*probe.shape, -1), np.nan)
        is_out_of_range = (values < 0).any() or (values > 1).any()
        is_duplicate = name.startswith(INFERRED_GATE_PREFIX) and _matches_gate(values, gates.get(FORGET_GATE))
        if name == FORGET_GATE or not (is_out_of_range or is_duplicate):
            gates[name] = values
    return GateValues(gates, tuple(named_values.direct_path_leaf_names))


def _matches_gate(values: np.ndarray, gate: np.ndarray | None) -> bool:
    return gate is not None and gate.shape == values.shape and np.allclose(values, gate, equal_nan=True)


@jax.jit(static_argnums=1)
def _compute_named_values(probe: Probe, layer_name: str) -> _NamedValues:
    """Return the layer's named values as `[T, B, ...]` arrays in execution order."""
    network = replace_steps(probe.network, _output_named_values)
    probe = probe.replace(model=network, options=probe.options.replace(window=None, record=False))
    loop = probe.build_loop(network.get_layer(layer_name))
    # The probe stores every state, so all time steps run at once.
    _, output = jax.vmap(loop.step)(probe.input_states[layer_name], loop.step_inputs)
    return output.y


def _output_named_values(
    analysis: StepAnalysis, state: PyTree, step_input: PyTree
) -> tuple[PyTree, _NamedValues]:
    """Return `state` unchanged and the named values of the analyzed step, as a step function does."""
    values = analysis.compute_named_values(state, step_input)
    if FORGET_GATE not in values and analysis.direct_leaf_indices and not analysis.has_coupled_direct_leaves:
        values[FORGET_GATE] = _infer_forget_gate(analysis, state, step_input)
    leaf_names = get_state_leaf_names(state)
    return state, _NamedValues(
        values, dict.fromkeys(leaf_names[index] for index in analysis.direct_leaf_indices)
    )


def _infer_forget_gate(analysis: StepAnalysis, state: PyTree, step_input: PyTree) -> Array:
    """Return the absolute derivative of each unit's direct path, for a cell that records no forget gate."""

    def compute_next_leaves(leaves: list[Array]) -> list[Array]:
        next_state, _ = analysis.run_direct_path_step(replace_inexact_leaves(state, leaves), step_input)
        return get_inexact_leaves(next_state)

    direct_indices = analysis.direct_leaf_indices
    next_leaves, pullback = jax.vjp(compute_next_leaves, get_inexact_leaves(state))
    cotangents = [jnp.full_like(leaf, index in direct_indices) for index, leaf in enumerate(next_leaves)]
    (derivatives,) = pullback(cotangents)
    magnitudes = [
        jnp.abs(derivatives[index]).reshape(len(derivatives[index]), -1) for index in direct_indices
    ]
    return jnp.concatenate(magnitudes, axis=1)
