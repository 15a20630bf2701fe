"""Tests of the fused engine against `lax.scan`, for equivalent formulations of a step."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rnnlab import InputError, activations, engines
from tests.engines.helpers import assert_close_to_scale, assert_matches_scan

HIDDEN_SIZE = 12


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, cotangent: (jnp.clip(cotangent, -0.1, 0.1),))


def apply_layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 0.1)


def multiply_block_diagonal(blocks, h):
    return jnp.einsum("bgk,gkn->bgn", h.reshape(-1, 3, 4), blocks).reshape(h.shape)


# Each maps (weights, h, x) to the preactivation of the new state.
PREACTIVATIONS = {
    "transposed_weights": lambda w, h, x: jnp.einsum("bi,oi->bo", h, w["u"]) + x @ w["u"].T,
    "vmap_over_batch": lambda w, h, x: jax.vmap(lambda h, x: jnp.sinh(w["b"]) * (w["u"] @ h + x))(h, x),
    "concatenation": lambda w, h, x: jnp.concatenate([h[:, :5], x[:, 5:]], -1) @ w["u"] + jnp.roll(h, 2, -1),
    "block_diagonal": lambda w, h, x: multiply_block_diagonal(w["blocks"], h) + jnp.stack([h, x], 1).sum(1),
    "shared_gates": lambda w, h, x: jnp.repeat(jax.nn.sigmoid(h @ w["u"][:, :3]), 4, -1) * h + x[:, ::-1],
    "normalization": lambda w, h, x: apply_layer_norm(h @ w["u"] + x) * w["b"] + jax.nn.softmax(h),
    "custom_gradient": lambda w, h, x: clip_gradient(h @ w["u"]) + jax.checkpoint(jax.nn.gelu)(x) * w["b"][0],
    "dead_code": lambda w, h, x: (jnp.sin(h - h.mean(0)), h @ w["u"] + x)[1],
    "per_example_weights": lambda w, h, x: h * w["batched"] + (x @ w["b"])[:, None] + w["u"][0],
}


@pytest.mark.parametrize(
    ("name", "batch_size"),
    [
        *((name, 3) for name in PREACTIVATIONS),
        ("block_diagonal", 1),
        ("normalization", 1),
        ("transposed_weights", HIDDEN_SIZE),
    ],
)
def test_fused_matches_scan_for_step_variants(name, batch_size, sample_normal):
    weights = {
        "u": sample_normal(HIDDEN_SIZE, HIDDEN_SIZE) / 4,
        "b": sample_normal(HIDDEN_SIZE) / 2,
        "blocks": sample_normal(3, 4, 4) / 2,
        "batched": sample_normal(batch_size, HIDDEN_SIZE),
    }

    def run_step(weights, h, x):
        h = jnp.tanh(PREACTIVATIONS[name](weights, h, x))
        return h, h

    state = sample_normal(batch_size, HIDDEN_SIZE)
    assert_matches_scan("fused", run_step, weights, state, sample_normal(4, batch_size, HIDDEN_SIZE))


@pytest.mark.parametrize("cell", [nn.OptimizedLSTMCell(9), nn.GRUCell(9)], ids=["lstm", "gru"])
def test_fused_matches_scan_for_flax_cells(cell, sample_normal):
    xs = sample_normal(5, 3, 4)
    state = cell.initialize_carry(jax.random.key(0), (3, 4))
    param_shapes = jax.eval_shape(cell.init, jax.random.key(0), state, xs[0])
    params = jax.tree.map(lambda leaf: sample_normal(*leaf.shape) / 2, param_shapes)
    assert_matches_scan("fused", cell.apply, params, state, xs)


def test_fused_matches_scan_for_integer_and_boolean_state(sample_normal):
    periods = np.arange(-3, 17, dtype=np.int32)  # includes 0, for which the results must also be XLA's

    def run_step(weight, state, x):
        h, count, flag = state
        is_active = (count % periods == 0) ^ flag
        h = jnp.where(is_active, jnp.tanh(h @ weight + x), h) + 0.01 * (count // periods)
        return (h, count + 1, flag | (x[:, :1] > 1)), (h, is_active, (3 * x).astype(jnp.int32))

    state = (sample_normal(3, 20), np.array([[-2], [0], [5]], np.int32), np.zeros((3, 1), bool))
    assert_matches_scan("fused", run_step, sample_normal(20, 20) / 4, state, sample_normal(6, 3, 20))


# Each operation keeps magnitudes near 1, so that rounding errors stay small.
UNARY_OPERATIONS = [
    activations.tanh,
    activations.sigmoid,
    jax.nn.sigmoid,
    jax.nn.relu,
    jax.nn.softplus,
    jax.lax.stop_gradient,
    apply_layer_norm,
    lambda x: jnp.exp(-jnp.square(x)),
    lambda x: jnp.log(1 + x * x),
    lambda x: jnp.sqrt(1 + jnp.abs(x)),
    lambda x: jnp.clip(x, -0.5, 0.7),
    lambda x: jnp.roll(x, 1, -1),
    lambda x: x - x.max(-1, keepdims=True),
]
BINARY_OPERATIONS = [
    jnp.add,
    jnp.subtract,
    jnp.maximum,
    lambda lhs, rhs: lhs * jnp.tanh(rhs),
    lambda lhs, rhs: lhs / (1 + rhs**2),
    lambda lhs, rhs: jnp.where(rhs[:, :1] > 0.123, lhs, rhs),
]


def run_random_step(seed, widths, weight, state, x):
    """Apply ten operations that are chosen by `seed`."""
    rng = np.random.default_rng(seed)
    values = [*state, x]

    def choose_item(items):
        return items[rng.integers(len(items))]

    def resize_columns(value, width):
        old_width = value.shape[1]
        start = rng.integers(max(old_width - width, 0) + 1)
        if old_width >= width and rng.random() < 0.7:
            return value[:, start : start + width]
        return value @ weight[start : start + old_width, :width] / old_width**0.5

    for _ in range(10):
        lhs = choose_item(values[-3:])
        rhs = choose_item(values)
        match rng.integers(5):
            case 0:
                values.append(choose_item(UNARY_OPERATIONS)(lhs))
            case 1 | 2:
                values.append(choose_item(BINARY_OPERATIONS)(lhs, resize_columns(rhs, lhs.shape[1])))
            case 3:
                values.append(resize_columns(jnp.concatenate([lhs, rhs], -1), choose_item(widths)))
            case 4:
                values.append(choose_item(BINARY_OPERATIONS)(lhs, weight[-1:, : lhs.shape[1]]))
    new_state = [
        jnp.tanh(resize_columns(values[-1 - index], leaf.shape[1]) / 2) for index, leaf in enumerate(state)
    ]
    return new_state, [choose_item(values), choose_item(values)]


@pytest.mark.parametrize("seed", range(14))
def test_fused_matches_scan_for_random_steps(seed):
    rng = np.random.default_rng(seed)
    batch_size = rng.choice([1, 2, 7, 9, 17, 41])
    sequence_length = rng.choice([1, 3, 19])
    widths = rng.choice([1, 3, 8, 16, 21, 50], 3)
    *state_widths, input_width = widths
    weight = rng.normal(size=(200, 50)).astype("f")
    xs = rng.normal(size=(sequence_length, batch_size, input_width)).astype("f")
    state = [rng.normal(size=(batch_size, width)).astype("f") for width in state_widths]
    assert_matches_scan("fused", functools.partial(run_random_step, seed, widths), weight, state, xs)


def apply_repeated_negation(x, count):
    for _ in range(count):
        x = -x
    return x


# The keys are the expected substrings of the error messages.
UNSUPPORTED_UPDATES = {
    "'sin'": lambda h, x: jnp.sin(h + x),
    "float16": lambda h, x: (h + x).astype(jnp.float16).astype(h.dtype),
    "a sum over the batch axis": lambda h, x: h - x.mean(0),
    "'rev' across the batch axis": lambda h, x: h[::-1] + x,
    "two values that both vary": lambda h, x: (h @ x.T) @ x / 9,
    "chain of elementwise operations that exceeds the recursion limit": lambda h, x: jnp.roll(
        apply_repeated_negation(h + x, 600), 1, -1
    ),
    "'while'": lambda h, x: jax.lax.while_loop(lambda h: h.sum() > 99, lambda h: h / 2, h + x),
}


@pytest.mark.parametrize("expected_message", UNSUPPORTED_UPDATES)
def test_unsupported_step_raises_for_fused_and_falls_back_for_auto(expected_message, sample_normal):
    def run_step(h, x):
        return UNSUPPORTED_UPDATES[expected_message](h, x), h

    state = sample_normal(3, 3)
    xs = sample_normal(4, 3, 3)
    with pytest.raises(InputError, match=expected_message):
        engines.run_loop("fused", run_step, state, xs)
    with engines.noting_choices() as engine_names:
        assert_close_to_scale(
            engines.run_loop("auto", run_step, state, xs), jax.lax.scan(run_step, state, xs)
        )
    assert engine_names == {"scan"}


def test_unsupported_derivative_raises_for_fused_and_falls_back_for_auto(sample_normal):
    @jax.custom_jvp
    def compute_sign(x):
        return jnp.sign(x)

    compute_sign.defjvp(lambda primals, tangents: (jnp.sign(primals[0]), jnp.cos(primals[0]) * tangents[0]))

    def run_step(weight, h, x):
        return compute_sign(h @ weight + x), h

    arguments = (sample_normal(3, 3), sample_normal(2, 3), sample_normal(4, 2, 3))
    with engines.noting_choices() as engine_names:
        assert_matches_scan("auto", run_step, *arguments)
    assert engine_names == {"fused", "scan"}
    with pytest.raises(InputError, match="'cos'"):
        assert_matches_scan("fused", run_step, *arguments)
