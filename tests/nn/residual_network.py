"""A residual network with pointwise layers and additive merges, and a reference implementation of it.

For two input features:

    bottom = elman(x)
    dense = tanh((x + bottom) W + b)
    top = elman(bottom + dense)
    ys = dense + top
"""

import jax
import jax.numpy as jnp

import rnnlab as rl
from rnnlab.nn.layer import IDENTITY, Pointwise

FEATURE_SIZE = 2


def init_elman(key, input_size):
    u_key, w_key = jax.random.split(key)
    return {
        "u": 0.5 * jax.random.normal(u_key, (input_size, FEATURE_SIZE)),
        "w": 0.5 * jax.random.normal(w_key, (FEATURE_SIZE, FEATURE_SIZE)),
    }


def run_elman_step(params, h, x):
    h = jnp.tanh(x @ params["u"] + h @ params["w"])
    return h, h


def init_dense(key, input_size):
    return {"w": 0.5 * jax.random.normal(key, (input_size, FEATURE_SIZE)), "b": jnp.zeros(FEATURE_SIZE)}


def apply_dense(params, x):
    preactivation = x @ params["w"] + params["b"]
    rl.record(preactivation=preactivation)
    return jnp.tanh(preactivation)


ELMAN_CELL = rl.Cell(
    init_elman, lambda params, batch_size: jnp.zeros((batch_size, FEATURE_SIZE)), run_elman_step
)
DENSE_CELL = Pointwise.from_function(init_dense, apply_dense)
RESIDUAL_NETWORK = rl.Network(
    layers=(
        rl.Layer("bottom", ELMAN_CELL),
        rl.Layer("dense", DENSE_CELL, ("x", "bottom"), merge="add"),
        rl.Layer("top", ELMAN_CELL, ("bottom", "dense"), merge="add"),
        rl.Layer("sum", IDENTITY, ("dense", "top"), merge="add"),
    ),
    outputs=("sum",),
)


def make_state_taps(xs):
    return {name: jnp.zeros((*xs.shape[:2], FEATURE_SIZE)) for name in ("bottom", "top")}


def run_reference(params, xs, taps=None):
    """Return the network's `ys` from a Python loop. `taps` are added to the states that enter each time step."""
    taps = make_state_taps(xs) if taps is None else taps
    bottom_h = jnp.zeros((xs.shape[1], FEATURE_SIZE))
    top_h = jnp.zeros((xs.shape[1], FEATURE_SIZE))
    ys = []
    for t, x in enumerate(xs):
        bottom_h = jnp.tanh(
            x @ params["bottom"]["u"] + (bottom_h + taps["bottom"][t]) @ params["bottom"]["w"]
        )
        dense_y = jnp.tanh((x + bottom_h) @ params["dense"]["w"] + params["dense"]["b"])
        top_h = jnp.tanh(
            (bottom_h + dense_y) @ params["top"]["u"] + (top_h + taps["top"][t]) @ params["top"]["w"]
        )
        ys.append(dense_y + top_h)
    return jnp.stack(ys)
