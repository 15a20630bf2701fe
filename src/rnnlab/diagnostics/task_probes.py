"""Probes of a predictor on a task's batch, with the task's loss."""

import jax
import jax.numpy as jnp
from jax import Array

from rnnlab.diagnostics.model_probes import probe_forward_pass
from rnnlab.diagnostics.probes import Probe
from rnnlab.execution.options import UnrollOptions, make_valid_mask
from rnnlab.execution.traversal import concatenate_outputs
from rnnlab.models.predictor import Predictor, gather_last_valid
from rnnlab.tasks import Batch
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree


def validate_loss_step(predictor: Predictor, sequence_length: int, loss_step: int | None) -> None:
    """Raise `InputError` unless `loss_step` is None or selects a time step that has a target."""
    if loss_step is None:
        return
    if predictor.target_at == "end" or not predictor.network.causal:
        raise InputError(
            "loss_step requires a task with a target at every time step and a causal network, "
            f"got target_at={predictor.target_at!r} and causal={predictor.network.causal}."
        )
    if not 1 <= loss_step <= sequence_length:
        raise InputError(f"loss_step must be from 1 to {sequence_length}, got {loss_step}.")


def probe_task(
    predictor: Predictor,
    params: PyTree,
    batch: Batch,
    *,
    loss_step: int | None = None,
    key: Array | None = None,
) -> Probe:
    """Run a predictor on a batch, and store the gradient of each example's loss on the task.

    A loss at every time step would mask the decay of the gradient. So on such a task one time step is chosen
    and lags count from it: each example's last scored time step, or its first for reversed layers.

    Args:
        predictor: A model with its readout, such as `trained.predictor`.
        params: The predictor's parameters, such as `trained.params`.
        batch: A batch of the task, with `[T, B, ...]` inputs.
        loss_step: Choose the last scored time step up to this one, counted from 1.
        key: The PRNG key for a stochastic cell.

    Returns:
        A `Probe` to pass to `flow`, `truncation`, `jacobians`, `gates` or `kernel`.

    Raises:
        InputError: If `loss_step` is out of range, the task has one target for each sequence, or the network
            is not causal.

    Examples:
        >>> import rnnlab as rl
        >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> batch = next(iter(trained.task.source.split("valid")))
        >>> rl.diagnostics.probe_task(trained.predictor, trained.params, batch).sequence_length
        6
    """
    validate_loss_step(predictor, len(batch.inputs), loss_step)
    return _build_task_probe(predictor, params, batch, loss_step, key)


@jax.jit(static_argnums=0)
def _build_task_probe(
    predictor: Predictor, params: PyTree, batch: Batch, loss_step: Array | None, key: Array | None
) -> Probe:
    network = predictor.network
    xs = predictor.build_model_inputs(params, batch)
    valid_mask = make_valid_mask(xs, batch.lengths)
    options = UnrollOptions(mask=valid_mask, key=key)
    if network.latent:  # as in training: without a key, the latent variable would equal its mean
        options = options.replace(key=jax.random.key(0) if key is None else key, record=("kl",))
    probe = probe_forward_pass(predictor.model, params["model"], xs, None, options)

    loss_mask = predictor.make_loss_mask(batch, valid_mask)
    times = jnp.arange(len(xs))[:, None]
    output_ys = {name: probe.ys[name] for name in network.outputs}
    if predictor.target_at == "end":
        has_target = jnp.broadcast_to(loss_mask, probe.shape)
        is_loss_step = has_target & (times == _find_last_true_index(valid_mask, len(xs)))
        y_cotangents = jax.grad(_compute_final_loss)(
            output_ys, predictor, params, batch, valid_mask, loss_mask
        )
    else:
        if loss_step is not None:
            loss_mask = loss_mask & (times < loss_step)
        loss_times = _find_last_true_index(loss_mask, len(xs))
        is_loss_step = times == loss_times
        loss_is_at_last_step = valid_mask is None and batch.scored is None and loss_step is None
        if network.causal and not loss_is_at_last_step:
            probe = probe.replace(lag_mask=times <= loss_times)
        y_cotangents = jax.grad(_compute_single_step_loss)(output_ys, predictor, params, batch, loss_mask)

    output_cotangents = concatenate_outputs(y_cotangents, network.outputs)
    if network.latent:
        probe = probe.replace(kl_cotangents=is_loss_step.astype(output_cotangents.dtype))
    return probe.replace(output_cotangents=output_cotangents, readout=params["readout"], cues=batch.cues)


def _compute_final_loss(
    ys: dict[str, Array],
    predictor: Predictor,
    params: PyTree,
    batch: Batch,
    valid_mask: Array | None,
    loss_mask: Array,
) -> Array:
    """Return the loss of a task with one target for each sequence, from the output layers' `ys`."""
    last_ys = {
        name: gather_last_valid(y, valid_mask, predictor.network.get_layer(name).reverse)
        for name, y in ys.items()
    }
    return _compute_readout_loss(last_ys, predictor, params, Batch(batch.inputs, batch.targets), loss_mask)


def _compute_single_step_loss(
    ys: dict[str, Array], predictor: Predictor, params: PyTree, batch: Batch, loss_mask: Array
) -> Array:
    """Return the loss at the last scored time step of each direction, with a gradient to that direction only."""
    network = predictor.network
    loss = jnp.zeros(())
    for reverse in sorted({layer.reverse for layer in network.output_layers}):
        last_ys = {}
        for name, y in ys.items():
            directed_y = y if network.get_layer(name).reverse == reverse else jax.lax.stop_gradient(y)
            last_ys[name] = gather_last_valid(directed_y, loss_mask, reverse)
        step_batch = Batch(batch.inputs, _gather_targets(batch.targets, loss_mask, reverse))
        loss = loss + _compute_readout_loss(last_ys, predictor, params, step_batch, loss_mask.any(0))
    return loss


def _gather_targets(targets: PyTree, loss_mask: Array, reverse: bool) -> PyTree:
    return jax.tree.map(lambda leaf: gather_last_valid(leaf, loss_mask, reverse), targets)


def _compute_readout_loss(
    last_ys: dict[str, Array], predictor: Predictor, params: PyTree, batch: Batch, example_mask: Array
) -> Array:
    outputs = params["readout"](concatenate_outputs(last_ys, predictor.network.outputs))
    return predictor.compute_loss_totals(outputs, None, batch, example_mask).loss


def _find_last_true_index(flags: Array | None, sequence_length: int) -> Array | int:
    """Return each example's last time index at which `flags` `[T, B]` is true, or -1 if there is none.

    If `flags` is None, return `sequence_length - 1`.
    """
    if flags is None:
        return sequence_length - 1
    return jnp.where(flags, jnp.arange(sequence_length)[:, None], -1).max(0)
