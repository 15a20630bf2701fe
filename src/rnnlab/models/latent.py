"""KL term recording, prior sampling and target leakage detection for networks with latent cells."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.execution.options import UnrollOptions
from rnnlab.execution.step_transforms import LayerOutput
from rnnlab.nn.cell import Cell
from rnnlab.nn.graph import propagate_forward
from rnnlab.nn.layer import Layer
from rnnlab.nn.network import Network
from rnnlab.utils.errors import InputError

KL_RECORD_NAME = "kl"  # public: a latent cell calls `record(kl=...)`


def enable_kl_recording(options: UnrollOptions) -> UnrollOptions:
    """Return `options` with the KL term recorded and with a PRNG key."""
    # Without a key the latent variable would equal its mean, and the loss would not be a variational bound.
    key = jax.random.key(0) if options.key is None else options.key
    if options.record is True:
        return options.replace(key=key)
    recorded_names = options.record or ()
    return options.replace(key=key, record=(KL_RECORD_NAME, *recorded_names))


def sum_kl_terms(network: Network, layer_outputs: Mapping[str, LayerOutput]) -> Array | None:
    """Return the recorded KL terms as `[T, B]`, summed over layers and features, or None if there are none."""
    terms = []
    for layer_output in layer_outputs.values():
        if KL_RECORD_NAME in layer_output.values:
            terms.append(layer_output.values[KL_RECORD_NAME])
    if terms:
        return jnp.dstack([term.reshape(*term.shape[:2], -1) for term in terms]).sum(-1)
    if network.latent:
        latent_names = [layer.name for layer in network.layers if layer.cell.latent]
        raise InputError(
            "A cell with latent=True must record its KL term, as in record(kl=...); "
            f"the latent layers {latent_names} recorded none."
        )
    return None


def has_path_without_latent_cell(network: Network) -> bool:
    """Return whether some path from the network's input to an output passes through no latent cell."""

    def is_reachable(layer: Layer, reachable_sources: list[bool]) -> bool:
        return any(reachable_sources) and not layer.cell.latent

    reachable_by_name = propagate_forward(network.layers, True, is_reachable)
    return any(reachable_by_name[name] for name in network.outputs)


def make_prior_network(network: Network) -> Network:
    """Return `network` with each latent cell sampling from its prior instead of its posterior."""

    def use_prior_step(cell: Cell) -> Cell:
        if cell.prior_step is not None:
            return replace(cell, step=cell.prior_step)
        if cell.latent:
            raise InputError(
                f"Generation requires a prior_step in every cell with latent=True, got None in {cell!r}."
            )
        return cell

    return network.map_cells(use_prior_step)
