"""Training as pure functions of a run's hyperparameters: the initial state, and the updates that advance it."""

import functools
import operator
from dataclasses import dataclass

import jax
import jax.flatten_util
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rnnlab import diagnostics
from rnnlab.execution.options import UnrollOptions
from rnnlab.models.predictor import MODEL_KEY, Predictor
from rnnlab.nn.network import key_by_layer
from rnnlab.tasks import Batch
from rnnlab.tasks.sources import Source
from rnnlab.training.clipping import clip_by_global_norm, compute_global_norm
from rnnlab.training.hyperparameters import Hyperparameters
from rnnlab.training.objective import (
    StreamCarry,
    compute_batch_totals,
    compute_mean_loss,
    init_stream_carry,
    select_initial_state,
)
from rnnlab.training.optimizers import build_optimizer, make_schedule
from rnnlab.training.regularizer import compute_pascanu_penalty
from rnnlab.training.run import KeyPurpose, Run, derive_key
from rnnlab.training.stored_names import METRIC_SUMS_NAMES, TRAIN_STATE_NAMES, register_stored_pytree
from rnnlab.utils.pytrees import PyTree


@register_stored_pytree(METRIC_SUMS_NAMES)
@dataclass(frozen=True)
class MetricSums:
    """Scalar sums over the updates since the last regular evaluation.

    Attributes:
        clipped_count: The number of updates whose gradient was clipped.
        gradient_norms: The gradient norm of each layer, the readout and the embedding, before clipping.
        loss: The mean loss of each batch, without the regularizer.
        update_count: The number of updates.
    """

    clipped_count: Array
    gradient_norms: dict[str, Array]
    loss: Array
    update_count: Array | int


@register_stored_pytree(TRAIN_STATE_NAMES)
@dataclass(frozen=True)
class TrainState:
    """The loop state of training. The batch and noise of an update are functions of the seed and `step`."""

    params: PyTree
    optimizer_state: optax.OptState
    carry: StreamCarry | None
    step: Array
    diverged: Array
    metric_sums: MetricSums


def init_train_state(run: Run, hyperparameters: Hyperparameters, source: Source) -> TrainState:
    """Return the state before the first update, after gradient flossing if the run has any."""
    predictor = run.build_predictor(**hyperparameters.model_options)
    params = run.init_params(hyperparameters.seed, **hyperparameters.model_options)
    key = derive_key(hyperparameters.seed, KeyPurpose.FLOSSING)
    if run.config.floss:
        params = _floss_params(run, predictor, params, source, key)
    carry = init_stream_carry(predictor, params, _sample_batch(run, source, key, step=0), run.truncation)
    norms = _compute_layer_norms(predictor, params)
    metric_sums = MetricSums(
        clipped_count=jnp.zeros(()),
        gradient_norms={name: jnp.zeros(()) for name in norms},
        loss=jnp.zeros(()),
        update_count=jnp.zeros(()),
    )
    optimizer_state = _build_run_optimizer(run, hyperparameters).init(params)
    state = TrainState(params, optimizer_state, carry, jnp.int32(0), jnp.bool(False), metric_sums)
    # Remove weak types, which a state restored from a checkpoint does not have.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.result_type(leaf)), state)


def run_updates(
    run: Run, hyperparameters: Hyperparameters, state: TrainState, target_update_count: Array, source: Source
) -> TrainState:
    """Update `state` until its step is `target_update_count`, or until the loss or its gradient is not finite."""
    return jax.lax.while_loop(
        lambda state: (state.step < target_update_count) & ~state.diverged,
        lambda state: _apply_update(run, hyperparameters, state, source),
        state,
    )


def _apply_update(
    run: Run, hyperparameters: Hyperparameters, state: TrainState, source: Source
) -> TrainState:
    data_key = derive_key(hyperparameters.seed, KeyPurpose.DATA)

    def compute_bucket_gradients(bucket: int) -> tuple[Array, PyTree, StreamCarry | None]:
        batch = _sample_batch(run, source, data_key, state.step, bucket)
        return _compute_gradients(run, hyperparameters, state, batch)

    # Each bucket has its own batch shape, and therefore its own branch.
    branches = [functools.partial(compute_bucket_gradients, bucket) for bucket in range(source.bucket_count)]
    loss, gradients, carry = jax.lax.switch(
        source.select_bucket(data_key, state.step, run.config.batch), branches
    )

    clipped_gradients, was_clipped = _clip_gradients(run, hyperparameters, gradients)
    optimizer = _build_run_optimizer(run, hyperparameters)
    updates, optimizer_state = optimizer.update(clipped_gradients, state.optimizer_state, state.params)

    norms = _compute_layer_norms(run.build_predictor(**hyperparameters.model_options), gradients)
    metrics = MetricSums(clipped_count=was_clipped, gradient_norms=norms, loss=loss, update_count=1)
    return TrainState(
        params=optax.apply_updates(state.params, updates),
        optimizer_state=optimizer_state,
        carry=carry,
        step=state.step + 1,
        diverged=~jnp.isfinite(loss) | ~jnp.isfinite(jnp.stack(list(norms.values()))).all(),
        metric_sums=jax.tree.map(operator.add, state.metric_sums, metrics),
    )


def _compute_gradients(
    run: Run, hyperparameters: Hyperparameters, state: TrainState, batch: Batch
) -> tuple[Array, PyTree, StreamCarry | None]:
    """Return the mean loss, the gradient of the regularized loss, and the carry for the next batch."""
    config = run.config
    predictor = run.build_predictor(**hyperparameters.model_options)
    update_key = jax.random.fold_in(derive_key(hyperparameters.seed, KeyPurpose.NOISE), state.step)
    weight_noise_key, unroll_key = jax.random.split(update_key)
    dropout = hyperparameters.dropout if config.dropout else None
    options = UnrollOptions(key=unroll_key, dropout=dropout, engine=config.engine)

    def compute_objective(params: PyTree) -> tuple[Array, tuple[Array, StreamCarry | None]]:
        totals, carry = compute_batch_totals(predictor, params, batch, state.carry, options, run.truncation)
        loss = compute_mean_loss(totals)
        if not config.regulariser:
            return loss, (loss, carry)
        initial_state = select_initial_state(predictor, params, batch, state.carry)
        penalty = compute_pascanu_penalty(predictor, params, batch, initial_state, options)
        return loss + hyperparameters.regulariser * penalty, (loss, carry)

    params = state.params
    if config.weight_noise:
        params = _add_weight_noise(params, weight_noise_key, hyperparameters.weight_noise)
    gradients, (loss, carry) = jax.grad(compute_objective, has_aux=True)(params)
    return loss, gradients, carry


def _clip_gradients(run: Run, hyperparameters: Hyperparameters, gradients: PyTree) -> tuple[PyTree, Array]:
    """Clip by value and then by norm. Return the result, and whether either threshold was exceeded."""
    max_value = hyperparameters.clip_value
    max_norm = hyperparameters.clip
    clipped_gradients = gradients
    if run.config.clip_value:
        clipped_gradients = jax.tree.map(
            lambda leaf: jnp.clip(leaf, -max_value, max_value).astype(leaf.dtype), clipped_gradients
        )
    was_clipped = (max_norm > 0) & (compute_global_norm(clipped_gradients) > max_norm)
    if run.config.clip_value:
        leaf_exceeds_max_value = [(jnp.abs(leaf) > max_value).any() for leaf in jax.tree.leaves(gradients)]
        was_clipped |= jnp.stack(leaf_exceeds_max_value).any()
    clipped_gradients, _ = clip_by_global_norm(max_norm).update(clipped_gradients, optax.EmptyState())
    return clipped_gradients, was_clipped


def _add_weight_noise(params: PyTree, key: Array, stddev: Array) -> PyTree:
    flat_params, unravel = jax.flatten_util.ravel_pytree(params)
    dtype = flat_params.dtype
    return unravel(flat_params + stddev.astype(dtype) * jax.random.normal(key, flat_params.shape, dtype))


def _floss_params(run: Run, predictor: Predictor, params: PyTree, source: Source, key: Array) -> PyTree:
    def sample_inputs(key: Array) -> Array:
        return predictor.build_model_inputs(params, _sample_batch(run, source, key, step=0))

    flossed_params = diagnostics.floss(
        predictor.model, params[MODEL_KEY], sample_inputs, key, steps=run.config.floss
    )
    return {**params, MODEL_KEY: flossed_params}


def _build_run_optimizer(run: Run, hyperparameters: Hyperparameters) -> optax.GradientTransformation:
    schedule = make_schedule(
        run.config.schedule, hyperparameters.lr, hyperparameters.warmup, hyperparameters.decay_steps
    )
    return build_optimizer(run.optimizer_spec, schedule)


def _compute_layer_norms(predictor: Predictor, tree: PyTree) -> dict[str, Array]:
    """Return the norm of each layer, the readout and the embedding in a tree shaped like the parameters."""
    subtrees = key_by_layer(predictor.model, tree[MODEL_KEY])
    subtrees |= {name: subtree for name, subtree in tree.items() if name != MODEL_KEY}
    return {name: compute_global_norm(subtree) for name, subtree in subtrees.items()}


def _sample_batch(run: Run, source: Source, key: Array, step: ArrayLike, bucket: int = 0) -> Batch:
    return source.sample_batch(key, jnp.asarray(step, jnp.int32), run.config.batch, bucket)
