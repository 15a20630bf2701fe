"""JAX's elementwise primitives, implemented with the subset that Mosaic GPU can lower."""

from collections.abc import Callable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rnnlab.compiler.ir import Combiner, DType, Elementwise

TF32_DROPPED_BITS = 13  # of float32's 23 mantissa bits


def _compute_log1p(x: Array) -> Array:
    u = x + 1
    # The quotient corrects the rounding of u.
    return lax.select((u == 1) | (u == np.inf), x, lax.log(u) * (x / (u - 1)))


def _compute_expm1(x: Array) -> Array:
    u = lax.exp(x)
    return lax.select(lax.abs(x) < 1, lax.tanh(x / 2) * (u + 1), u - 1)


def _compute_sqrt(x: Array) -> Array:
    return lax.select((x == 0) | (x == np.inf), x, x * lax.rsqrt(x))


def _compute_floor(x: Array) -> Array:
    nearest_integer = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(nearest_integer > x, nearest_integer - 1, nearest_integer)


def _compute_sign(x: Array) -> Array:
    return lax.select(x == x, lax.sign(x), x)  # Mosaic's sign maps NaN to ±1


def _compute_logistic(x: Array) -> Array:
    exponential = lax.exp(-lax.abs(x))
    logistic_of_abs = 1 / (1 + exponential)
    return lax.select(x < 0, exponential * logistic_of_abs, logistic_of_abs)


def _select_case(predicate: Array, on_false: Array, on_true: Array) -> Array:
    return lax.select(convert_array(predicate, "bool"), on_true, on_false)


REDUCTIONS: Mapping[Combiner, Callable[..., Array]] = {"add": jnp.sum, "max": jnp.max, "min": jnp.min}

# The keys are the names of JAX primitives.
IMPLEMENTATIONS: Mapping[str, Callable[..., Array]] = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "div": lax.div,
    "rem": lax.rem,
    "neg": lax.neg,
    "abs": lax.abs,
    "sign": _compute_sign,
    "max": lax.max,
    "min": lax.min,
    "clamp": lax.clamp,
    "floor": _compute_floor,
    "ceil": lambda x: -_compute_floor(-x),
    "sqrt": _compute_sqrt,
    "rsqrt": lax.rsqrt,
    "exp": lax.exp,
    "expm1": _compute_expm1,
    "log": lax.log,
    "log1p": _compute_log1p,
    "logistic": _compute_logistic,
    "tanh": lax.tanh,
    "is_finite": lambda x: lax.abs(x) < np.inf,
    "eq": lax.eq,
    "ne": lax.ne,
    "lt": lax.lt,
    "gt": lax.gt,
    "le": lax.le,
    "ge": lax.ge,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
    "not": lax.bitwise_not,
    "select_n": _select_case,
    "convert_element_type": lambda x: x,  # `apply_elementwise` converts every result
}


def convert_array(x: Array, dtype: DType) -> Array:
    """Convert `x` to `dtype`. A conversion to bool is written as a comparison with zero."""
    if dtype == "bool" and x.dtype != bool:
        return x != 0
    return x.astype(dtype)


def apply_elementwise(node: Elementwise, operands: Sequence[Array]) -> Array:
    """Compute `node` from the values of its operands."""
    return convert_array(IMPLEMENTATIONS[node.primitive](*operands), node.dtype)


def round_to_tf32(x: Array) -> Array:
    """Round `x` to the nearest value with the 10 mantissa bits that a tensor core reads.

    A tensor core truncates the other bits, which shrinks every product by about 0.07%. Over 1,000 time steps, that
    would halve a gradient whose norm should be constant.
    """
    bits = lax.bitcast_convert_type(x, jnp.int32)
    spacing = 1 << TF32_DROPPED_BITS
    rounded_value = lax.bitcast_convert_type((bits + spacing // 2) & -spacing, jnp.float32)
    return lax.select(x == x, rounded_value, x)  # the addition would overflow a GPU's NaN into -0
