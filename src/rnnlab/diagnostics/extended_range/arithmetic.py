"""Extended-range numbers: a mantissa near 1 and an int32 binary exponent.

Scaling by a power of two is exact, so the representation adds no rounding error.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from rnnlab.utils.pytrees import PyTree, expand_trailing_axes

ZERO_EXPONENT = -(2**30)  # the exponent of an exact zero
LOG10_2 = math.log10(2)

# A NumPy array in eager code, and a JAX tracer under a transformation.
HostOrTracedArray = np.ndarray | Array


class Scaled(NamedTuple):
    """The value `mantissa * 2 ** exponent`. The axes of `exponent` are the leading axes of every leaf."""

    mantissa: PyTree
    exponent: Array


class _FloatLayout(NamedTuple):
    integer_dtype: DTypeLike  # as wide as the float
    fraction_bits: int
    exponent_bias: int


def _get_float_layout(dtype: DTypeLike) -> _FloatLayout:
    info = jnp.finfo(dtype)
    return _FloatLayout(jnp.dtype(f"int{info.bits}"), info.nmant, info.maxexp - 1)


def get_array_module(*trees: PyTree) -> ModuleType:
    """Return `jax.numpy` if a leaf is a tracer, and otherwise NumPy, which has float64 and compiles nothing."""
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
    return jnp if is_traced else np


def map_mantissa(linear_function: Callable[[Array], Array], value: Scaled) -> Scaled:
    """Apply `linear_function`, which must not mix the leading axes, to the mantissa of `value`."""
    return Scaled(linear_function(value.mantissa), value.exponent)


def scale_by_power_of_two(tree: PyTree, exponent: Array) -> PyTree:
    """Return `tree * 2 ** exponent`, or 0 where the power of two underflows."""

    def scale_leaf(leaf: Array) -> Array:
        # The factor is built from its bits, because `ldexp` calls `pow` for every element.
        layout = _get_float_layout(leaf.dtype)
        biased_exponent = (
            jnp.clip(exponent, -layout.exponent_bias, layout.exponent_bias) + layout.exponent_bias
        )
        bits = biased_exponent.astype(layout.integer_dtype) << layout.fraction_bits
        factor = jax.lax.bitcast_convert_type(bits, jnp.finfo(leaf.dtype).dtype)
        return leaf * expand_trailing_axes(factor, leaf)

    return jax.tree.map(scale_leaf, tree)


def extract_exponent(magnitude: Array) -> Array:
    """Return `floor(log2(magnitude))`, read from the bits of a non-negative float."""
    layout = _get_float_layout(magnitude.dtype)
    bits = jax.lax.bitcast_convert_type(magnitude, layout.integer_dtype)
    exponent = (bits >> layout.fraction_bits) - layout.exponent_bias
    return jnp.clip(exponent, -layout.exponent_bias, layout.exponent_bias - 1).astype(jnp.int32)


def compute_max_magnitude(tree: PyTree, leading_shape: Sequence[int]) -> Array:
    """Return the largest absolute value over all leaves, for each index into `leading_shape`."""
    maxima = [
        jnp.abs(leaf).max(range(len(leading_shape), leaf.ndim), initial=0) for leaf in jax.tree.leaves(tree)
    ]
    return functools.reduce(jnp.maximum, maxima) if maxima else jnp.zeros(leading_shape)


def normalize_mantissa(value: Scaled) -> Scaled:
    """Rescale `value` so that the largest magnitude under each exponent is in [1, 2)."""
    max_magnitude = compute_max_magnitude(value.mantissa, value.exponent.shape)
    shift = extract_exponent(max_magnitude)
    mantissa = scale_by_power_of_two(value.mantissa, -shift)
    return Scaled(mantissa, jnp.where(max_magnitude == 0, ZERO_EXPONENT, value.exponent + shift))


def make_scaled_zeros(template: PyTree, leading_shape: Sequence[int] = ()) -> Scaled:
    """Return an exact zero with the structure of `template` and exponents of shape `leading_shape`."""
    return Scaled(jax.tree.map(jnp.zeros_like, template), jnp.full(leading_shape, ZERO_EXPONENT, jnp.int32))


def align_exponents(terms: Sequence[Scaled]) -> Scaled:
    """Return the list of the terms' mantissas, rescaled to the largest of their exponents."""
    max_exponent = functools.reduce(jnp.maximum, [term.exponent for term in terms])
    mantissas = [scale_by_power_of_two(term.mantissa, term.exponent - max_exponent) for term in terms]
    return Scaled(mantissas, max_exponent)


def sum_normalized_terms(terms: Sequence[Scaled]) -> Scaled:
    """Return the normalized sum of `terms`, which must be normalized."""
    if len(terms) == 1:
        return terms[0]
    mantissas, exponent = align_exponents(terms)
    mantissa_sum = jax.tree.map(lambda first_leaf, *other_leaves: sum(other_leaves, first_leaf), *mantissas)
    return normalize_mantissa(Scaled(mantissa_sum, exponent))


def compute_squared_norm(tree: PyTree, leading_axis_count: int) -> Array:
    """Sum the squared magnitudes over all leaves of `tree`, keeping the first `leading_axis_count` axes."""
    leaf_sums = [
        (leaf * leaf.conj()).real.sum(range(leading_axis_count, leaf.ndim)) for leaf in jax.tree.leaves(tree)
    ]
    return functools.reduce(jnp.add, leaf_sums)


def compute_norm(value: Scaled) -> Scaled:
    """Return the Euclidean norm under each exponent of a normalized value."""
    return Scaled(jnp.sqrt(compute_squared_norm(value.mantissa, value.exponent.ndim)), value.exponent)


def compute_log10(norm: Scaled) -> np.ndarray:
    """Return log10 of a norm, which is -inf only where the norm is exactly 0. Accepts tracers."""
    xp = get_array_module(norm)
    with np.errstate(divide="ignore"):
        return xp.log10(xp.asarray(norm.mantissa, float)) + xp.asarray(norm.exponent) * LOG10_2


def combine_log10_norms(log10_norms: Sequence[np.ndarray]) -> np.ndarray:
    """Return log10 of the norm of a vector from log10 of the norms of its blocks. Accepts tracers."""
    if len(log10_norms) == 1:
        return log10_norms[0]
    xp = get_array_module(log10_norms)
    stacked_norms = xp.stack(log10_norms)
    offset = stacked_norms.max(0)
    offset = xp.where(xp.isfinite(offset), offset, 0)
    with np.errstate(divide="ignore", over="ignore"):
        return offset + xp.log10(xp.exp(math.log(100) * (stacked_norms - offset)).sum(0)) / 2


def convert_to_float64(value: Scaled) -> PyTree:
    """Convert `value` to NumPy float64 or complex128, whose range is about 1e-308 to 1e+308."""
    exponent = np.asarray(value.exponent)

    def convert_leaf(leaf: Array) -> np.ndarray:
        mantissa = np.asarray(leaf, np.result_type(leaf.dtype, np.float64))
        leaf_exponent = expand_trailing_axes(exponent, mantissa)
        with np.errstate(over="ignore", invalid="ignore"):
            real = np.ldexp(mantissa.real, leaf_exponent)
            return real + 1j * np.ldexp(mantissa.imag, leaf_exponent) if np.iscomplexobj(mantissa) else real

    return jax.tree.map(convert_leaf, value.mantissa)
