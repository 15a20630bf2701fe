"""Products of one layer's step Jacobians, accumulated backward in time for each example."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from rnnlab.diagnostics.extended_range.matrix_products import MatrixProduct
from rnnlab.diagnostics.probes import Probe
from rnnlab.diagnostics.recurrent_matrices import RecurrentMatrices, find_recurrent_matrices
from rnnlab.diagnostics.tangents import count_state_elements, pull_back_directions
from rnnlab.execution.step_transforms import get_time_step
from rnnlab.execution.traversal import reverse_if_backward
from rnnlab.nn.layer import Layer
from rnnlab.utils.pytrees import PyTree

MAX_CHUNK_ELEMENTS = 2**22  # of the Jacobians that are in memory at once
LAGS_PER_SPACING = 8  # singular values are computed at this many geometrically and linearly spaced lags


class ProductStatistics(NamedTuple):
    """The measurements of K directions in R examples. NaN marks an unmeasured value.

    Attributes:
        exponents: `[K, R]` Lyapunov exponents in nats per time step, in descending order.
        lags: `[L]` ascending numbers of factors. The last is the length of the longest product.
        log10_singular: `[L, K, R]`, of the product at each of `lags`.
        max_jacobian_norm: The largest spectral norm of a Jacobian, or NaN if no full Jacobian was computed.
        last_jacobian: The finite Jacobian of the latest time step in one example, if any was computed in full.
        recurrent_matrices: The layer's recurrent weight matrices.
    """

    exponents: np.ndarray
    lags: np.ndarray
    log10_singular: np.ndarray
    max_jacobian_norm: float
    last_jacobian: np.ndarray | None
    recurrent_matrices: RecurrentMatrices


class _Factor(NamedTuple):
    """One example's next factor: its directions times the Jacobian, and the Jacobian if computed in full."""

    example_index: int
    mapped_directions: np.ndarray
    jacobian: np.ndarray | None


@jax.jit(static_argnums=1)
def _pull_back_at_time_steps(
    probe: Probe, layer_name: str, time_indices: Array, directions: Array
) -> tuple[Array, RecurrentMatrices]:
    """Multiply `directions` `[K, B, N]` by the Jacobian at each of `time_indices`.

    The recurrent matrices are returned too, which saves a second compilation.
    """
    layer = probe.network.get_layer(layer_name)
    loop = probe.build_loop(layer)

    def pull_back_at_time_step(state: PyTree, step_input: PyTree) -> Array:
        return pull_back_directions(loop.step, state, step_input, directions)

    states, step_inputs = get_time_step((probe.input_states[layer_name], loop.step_inputs), time_indices)
    mapped_directions = jax.vmap(pull_back_at_time_step)(states, step_inputs)
    plain_probe = probe.replace(options=probe.options.replace(mask=None, window=None, record=False))
    matrices = find_recurrent_matrices(plain_probe.build_loop(layer), probe.params[layer.params_name])
    return mapped_directions, matrices


class _FactorIterator:
    """Yields the factors of each example's product, from its last valid time step backward.

    The consumer appends each factor to `products` before it takes the next, because the next one maps the
    updated directions.
    """

    def __init__(self, probe: Probe, layer: Layer, max_time_step_count: int, direction_count: int) -> None:
        self._probe = probe
        self._layer = layer
        self._state_size = count_state_elements(probe.input_states[layer.name], leading_axis_count=2)
        self._computes_full_jacobians = direction_count == self._state_size
        lag_mask = reverse_if_backward(layer, probe.dense_lag_mask)
        lags = np.cumsum(lag_mask[::-1], axis=0)[::-1]
        self.time_step_mask = lag_mask & (lags <= max_time_step_count)
        self.products = [MatrixProduct(direction_count, self._state_size) for _ in range(probe.batch_size)]
        self.recurrent_matrices = RecurrentMatrices({}, None)

    def __iter__(self) -> Iterator[_Factor]:
        time_indices = np.flatnonzero(self.time_step_mask.any(1))[::-1]
        chunk_length = 1
        if self._computes_full_jacobians:
            max_chunk_length = MAX_CHUNK_ELEMENTS // (len(self.products) * self._state_size**2)
            chunk_length = max(1, min(len(time_indices), max_chunk_length))
        for start in range(0, len(time_indices), chunk_length):
            chunk = time_indices[start : start + chunk_length]
            # The last chunk is padded, so that all chunks share one compilation.
            chunk_matrices, self.recurrent_matrices = _pull_back_at_time_steps(
                self._probe, self._layer.name, np.resize(chunk, chunk_length), self._stack_directions()
            )
            for time_index, matrices in zip(chunk, np.asarray(chunk_matrices, float), strict=False):
                for example_index in np.flatnonzero(self.time_step_mask[time_index]).tolist():
                    yield self._make_factor(example_index, matrices[:, example_index])

    def _stack_directions(self) -> np.ndarray:
        if self._computes_full_jacobians:
            return np.stack([np.eye(self._state_size)] * len(self.products), 1)
        return np.stack([product.directions for product in self.products], 1)

    def _make_factor(self, example_index: int, matrix: np.ndarray) -> _Factor:
        if not self._computes_full_jacobians:
            return _Factor(example_index, matrix, None)
        # Multiplying in float64 resolves directions that float32 would lose to rounding.
        return _Factor(example_index, self.products[example_index].directions @ matrix, matrix)


def compute_spectral_norm(matrix: np.ndarray, lower_bound: float = 0.0) -> float:
    """Return the larger of `lower_bound` and the largest singular value of `matrix`."""
    gram = matrix.conj().T @ matrix
    try:
        # The factorization succeeds if the norm is below the bound, and costs a fraction of an SVD.
        np.linalg.cholesky(lower_bound**2 * np.eye(len(gram)) - gram)
    except np.linalg.LinAlgError:
        return max(lower_bound, math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0)))
    return lower_bound


def _choose_lags(max_lag: int) -> np.ndarray:
    candidates = [np.geomspace(1, max_lag, LAGS_PER_SPACING), np.linspace(1, max_lag, LAGS_PER_SPACING)]
    return np.unique(np.concatenate(candidates).round()).astype(int)


def measure_jacobian_products(
    probe: Probe, layer: Layer, max_time_step_count: int, direction_count: int
) -> ProductStatistics:
    """Multiply `direction_count` directions by the layer's last `max_time_step_count` Jacobians in each example."""
    factors = _FactorIterator(probe, layer, max_time_step_count, direction_count)
    lags = _choose_lags(max(int(factors.time_step_mask.sum(0).max()), 1))
    overflowed = np.asarray(probe.overflowed)
    log10_singular = np.full((len(lags), direction_count, probe.batch_size), np.nan)
    invalid_examples = set()
    max_jacobian_norm = 0.0
    last_jacobian = None
    for example_index, mapped_directions, jacobian in factors:
        is_spurious_zero = overflowed[example_index] and not mapped_directions.any()
        if is_spurious_zero or not np.isfinite(mapped_directions).all():
            invalid_examples.add(example_index)
        if example_index in invalid_examples:
            continue
        product = factors.products[example_index]
        product.append_factor(mapped_directions)
        if product.factor_count in lags:
            log_values = product.compute_log_singular_values()
            log10_singular[lags == product.factor_count, :, example_index] = log_values / math.log(10)
        if jacobian is not None:
            max_jacobian_norm = compute_spectral_norm(jacobian, lower_bound=max_jacobian_norm)
            if last_jacobian is None:
                last_jacobian = jacobian

    exponents = np.full((direction_count, probe.batch_size), np.nan)
    for example_index, product in enumerate(factors.products):
        if product.factor_count > 0 and example_index not in invalid_examples:
            exponents[:, example_index] = product.compute_lyapunov_exponents()
    return ProductStatistics(
        exponents=exponents,
        lags=lags,
        log10_singular=log10_singular,
        max_jacobian_norm=np.nan if last_jacobian is None else max_jacobian_norm,
        last_jacobian=last_jacobian,
        recurrent_matrices=factors.recurrent_matrices,
    )
