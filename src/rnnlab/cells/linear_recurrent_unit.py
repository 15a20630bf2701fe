"""The linear recurrent unit."""

import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rnnlab.activations import sigmoid
from rnnlab.cells.common import init_dense, make_zeros
from rnnlab.config.builtin_factory import builtin_factory
from rnnlab.config.validation import HiddenSize
from rnnlab.initializers import LazyLabel
from rnnlab.nn.cell import Cell
from rnnlab.nn.linear import Linear
from rnnlab.utils.pytrees import PyTree

Radius = Annotated[float, Meta(ge=0, le=0.999999)]

MIN_LOG_ARGUMENT = 1e-12  # keeps the logarithm of a zero radius or phase finite


class ComplexState(NamedTuple):
    """The real and imaginary parts of the hidden state, both `[B, H]`."""

    real: Array
    imag: Array


@builtin_factory
def lru(
    hidden: HiddenSize = 64,
    *,
    block: bool = True,
    r_min: Radius = 0.9,
    r_max: Radius = 0.999,
    max_phase: Annotated[float, Meta(ge=0)] = math.pi / 10,
) -> Cell:
    """Build a linear recurrent unit (LRU): a diagonal complex recurrence inside a gated residual block.

        u = A(x)
        λ = exp(-exp(ν) + i exp(θ))
        h' = λ ⊙ h + γ ⊙ (B u)
        v = Re(C h') + D ⊙ u
        y = u + A(GELU(v)) ⊙ σ(A(GELU(v)))

    x is the input, h the complex hidden state, y the output and λ the eigenvalues. B and C are complex matrices,
    and ν, θ, γ and D are real vectors, with γ initially √(1 - |λ|²). Each A is an affine map with its own weights,
    i is the imaginary unit, σ the logistic function and ⊙ the elementwise product. A prime marks the next time step.

    Paper: Orvieto et al. 2023.

    Departure from the paper: the block has no normalization layer.

    Args:
        hidden: The number of complex hidden units, and the size of u, v and y.
        block: Whether to apply the residual block. Without it, y = v, which is linear in the inputs.
        r_min: The inner radius of the ring in the complex plane from which the initial λ is sampled uniformly.
        r_max: The outer radius of that ring. Both radii are from 0 to 0.999999.
        max_phase: The largest initial phase of λ, in radians.

    Returns:
        A cell with the state `(real, imag)` and the output y, all `[batch, hidden]`.

    Raises:
        InputError: If an argument has an invalid type or value.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.lru(4, block=False)
        >>> jax.eval_shape(lambda key: cell.init(key, 3), jax.random.key(0))["b"]
        Linear(w=float32[4,8], gates=('real', 'imag'))
    """

    def init_params(key: Array, input_size: int) -> PyTree:
        keys = iter(jax.random.split(key, 6))
        area_fraction, phase_fraction = jax.random.uniform(next(keys), (2, hidden))
        squared_radius = jnp.maximum(r_min**2 + area_fraction * (r_max**2 - r_min**2), MIN_LOG_ARGUMENT)
        b = jax.random.normal(next(keys), (hidden, 2 * hidden)) / math.sqrt(2 * hidden)
        c = jax.random.normal(next(keys), (2, hidden, hidden)) / math.sqrt(hidden)
        params = {
            "encoder": init_dense(next(keys), [input_size], hidden),
            "nu": jnp.log(-jnp.log(squared_radius) / 2),
            "theta": jnp.log(jnp.maximum(max_phase * phase_fraction, MIN_LOG_ARGUMENT)),
            "log_gamma": jnp.log1p(-squared_radius) / 2,
            "b": Linear(b, gates=("real", "imag")),
            "c": Linear(tuple(c)),  # Re C and -Im C
            "d": jax.random.normal(next(keys), (hidden,)),
        }
        if block:
            params["glu"] = init_dense(next(keys), [hidden], hidden, ("value", "gate"))
        return params

    def init_state(params: PyTree, batch: int) -> ComplexState:
        return ComplexState(make_zeros(params, batch, hidden), make_zeros(params, batch, hidden))

    def step(params: PyTree, state: ComplexState, x: Array) -> tuple[ComplexState, Array]:
        radius = jnp.exp(-jnp.exp(params["nu"]))
        phase = jnp.exp(params["theta"])
        lambda_real = radius * jnp.cos(phase)
        lambda_imag = radius * jnp.sin(phase)
        gamma = jnp.exp(params["log_gamma"])
        u = params["encoder"](x)
        input_real, input_imag = params["b"](u)
        state = ComplexState(
            real=lambda_real * state.real - lambda_imag * state.imag + gamma * input_real,
            imag=lambda_imag * state.real + lambda_real * state.imag + gamma * input_imag,
        )
        v = params["c"](state.real, state.imag) + params["d"] * u
        if not block:
            return state, v
        value, gate = params["glu"](jax.nn.gelu(v))
        return state, u + value * sigmoid(gate)

    return Cell(
        init_params, init_state, step, initialisation=LazyLabel("|λ| from {:g} to {:g}", r_min, r_max)
    )
