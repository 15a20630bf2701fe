"""Gradient flossing (Engelken 2023): pretraining that moves the leading Lyapunov exponents toward 0."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.validation import NonNegativeFloat, PositiveInt, convert_value
from rnnlab.diagnostics.extended_range.matrix_products import TRANSIENT_DIVISOR
from rnnlab.diagnostics.model_probes import probe as probe_model
from rnnlab.diagnostics.tangents import count_state_elements, pull_back_directions
from rnnlab.execution.options import validate_sequences
from rnnlab.execution.step_transforms import ScanArguments
from rnnlab.nn.network import Model
from rnnlab.utils.pytrees import PyTree, get_inexact_leaves, replace_inexact_leaves

MIN_GROWTH = 1e-6  # keeps the logarithm and its gradient finite where a direction is mapped to zero

InputSource = Callable[[Array], ArrayLike] | ArrayLike


class _FlossingConfig(NamedTuple):
    update_count: int
    exponent_count: int
    crop_length: int
    crop_batch_size: int


class _OptimizationState(NamedTuple):
    weights: list[Array]
    optimizer_state: optax.OptState


def _orthonormalize_directions(directions: Array) -> tuple[Array, Array]:
    """Apply Gram-Schmidt to `[K, B, N]` directions, and also return their `[K, B]` residual norms.

    LAPACK's QR is not used, because under `vmap` its batched calls can deadlock XLA's thread pool.
    """

    def project_out_direction(residuals: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
        norm = jnp.sqrt(jnp.square(residuals[index]).sum(-1, keepdims=True) + MIN_GROWTH**2)
        unit_vector = residuals[index] / norm
        projections = (residuals * unit_vector).sum(-1, keepdims=True) * unit_vector
        return residuals - projections, (unit_vector, norm[:, 0])

    return jax.lax.scan(project_out_direction, directions, jnp.arange(len(directions)))[1]


def _estimate_exponents(loop: ScanArguments, input_states: PyTree, key: Array, exponent_count: int) -> Array:
    """Return `[K]` Lyapunov exponents in nats per time step, averaged over examples after a transient."""
    first_leaf = get_inexact_leaves(loop.state)[0]
    state_size = count_state_elements(loop.state)
    shape = (min(exponent_count, state_size), len(first_leaf), state_size)
    initial_directions, _ = _orthonormalize_directions(jax.random.normal(key, shape, first_leaf.real.dtype))

    @jax.checkpoint
    def run_backward_step(directions: Array, inputs: tuple[PyTree, PyTree]) -> tuple[Array, Array]:
        state, step_input = inputs
        return _orthonormalize_directions(pull_back_directions(loop.step, state, step_input, directions))

    _, growth = jax.lax.scan(
        run_backward_step, initial_directions, (input_states, loop.step_inputs), reverse=True
    )
    transient_length = len(growth) // TRANSIENT_DIVISOR
    return jnp.log(growth[: len(growth) - transient_length]).mean((0, 2))


def compute_flossing_loss(model: Model, params: PyTree, xs: Array, key: Array, exponent_count: int) -> Array:
    """Return the mean square of each layer's leading Lyapunov exponents along `xs`, summed over layers."""
    probe = probe_model(model, params, xs)
    spectra = []
    for layer in probe.network.layers:
        input_states = probe.input_states[layer.name]
        if get_inexact_leaves(input_states):
            spectra.append(_estimate_exponents(probe.build_loop(layer), input_states, key, exponent_count))
    return sum((jnp.square(spectrum).mean() for spectrum in spectra), jnp.zeros(()))


def floss(
    model: Model,
    params: PyTree,
    xs: InputSource,
    key: Array,
    *,
    steps: int = 200,
    exponents: int = 16,
    length: int = 50,
    rows: int = 2,
    lr: float = 0.003,
) -> PyTree:
    """Minimize the mean square of each layer's leading Lyapunov exponents with Adam (Engelken 2023).

    Works under `jit` and `vmap`.

    Args:
        model: A cell or a network.
        params: The model's parameters.
        xs: `[T, B, D]` inputs, or a function from a PRNG key to such inputs. Each update uses a random crop.
        key: A PRNG key.
        steps: The number of updates.
        exponents: The number of leading exponents of each layer to move toward 0.
        length: The number of time steps in a crop.
        rows: The number of examples in a crop.
        lr: The learning rate.

    Returns:
        The updated parameters.

    Raises:
        InputError: If `xs` has the wrong shape, a count is not a positive integer, or `lr` is negative.

    Examples:
        >>> import jax, numpy as np, rnnlab as rl
        >>> cell = rl.cells.srn(2)
        >>> key = jax.random.key(0)
        >>> params = rl.diagnostics.floss(cell, cell.init(key, 1), np.ones((5, 2, 1)), key, steps=2)
        >>> rl.count_params(cell, params)
        8
    """
    config = _FlossingConfig(
        update_count=convert_value("steps", steps, PositiveInt),
        exponent_count=convert_value("exponents", exponents, PositiveInt),
        crop_length=convert_value("length", length, PositiveInt),
        crop_batch_size=convert_value("rows", rows, PositiveInt),
    )
    learning_rate = convert_value("lr", lr, NonNegativeFloat)
    if callable(xs):
        # A function may close over arbitrary values, so only calls with arrays can share a compilation.
        return _run_flossing(model, config, params, xs, key, learning_rate)
    return _run_compiled_flossing(model, config, params, jnp.asarray(xs), key, learning_rate)


def _sample_crop(xs: Array, key: Array, max_size: int, axis: int) -> Array:
    size = min(max_size, xs.shape[axis])
    start = jax.random.randint(key, (), 0, xs.shape[axis] - size + 1)
    return jax.lax.dynamic_slice_in_dim(xs, start, size, axis)


def _run_flossing(
    model: Model, config: _FlossingConfig, params: PyTree, xs: InputSource, key: Array, learning_rate: float
) -> PyTree:
    optimizer = optax.adam(learning_rate)

    def compute_loss(weights: list[Array], key: Array) -> Array:
        sample_key, time_key, example_key, direction_key = jax.random.split(key, 4)
        crop = validate_sequences(xs(sample_key) if callable(xs) else xs)
        crop = _sample_crop(crop, time_key, config.crop_length, axis=0)
        crop = _sample_crop(crop, example_key, config.crop_batch_size, axis=1)
        current_params = replace_inexact_leaves(params, weights)
        return compute_flossing_loss(model, current_params, crop, direction_key, config.exponent_count)

    def update_weights(state: _OptimizationState, key: Array) -> tuple[_OptimizationState, None]:
        gradients = [gradient.conj() for gradient in jax.grad(compute_loss)(state.weights, key)]
        updates, optimizer_state = optimizer.update(gradients, state.optimizer_state)
        # A crop that overflows or contains NaN padding must not corrupt the weights or Adam's moments.
        is_finite = jnp.isfinite(optax.tree.norm(gradients))
        next_state = _OptimizationState(optax.apply_updates(state.weights, updates), optimizer_state)
        return optax.tree.where(is_finite, next_state, state), None

    weights = [jnp.asarray(leaf) for leaf in get_inexact_leaves(params)]
    initial_state = _OptimizationState(weights, optimizer.init(weights))
    final_state, _ = jax.lax.scan(update_weights, initial_state, jax.random.split(key, config.update_count))
    return replace_inexact_leaves(params, final_state.weights)


_run_compiled_flossing = jax.jit(_run_flossing, static_argnums=(0, 1))
