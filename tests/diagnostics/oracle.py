"""Cells with closed-form gradients, and reference gradients from `jax.grad` on one example at a time."""

import jax
import jax.numpy as jnp
import numpy as np

import rnnlab as rl
from rnnlab.nn.network import as_network, key_by_layer


def run_linear_step(params, h, x):
    h = h @ params["w"] + x @ params["u"]
    return h, h


def run_complex_step(params, h, x):
    h = params["eigenvalues"] * h + x @ params["u"]
    return h, jnp.tanh(h.real)


def run_concatenated_elman_step(params, h, x):
    h = jnp.tanh(jnp.concatenate([x, h], 1) @ params["w"])
    return h, h


LINEAR_CELL = rl.Cell(
    init=None,
    start=lambda params, batch_size: jnp.zeros((batch_size, len(params["w"]))),
    step=run_linear_step,
)
COMPLEX_CELL = rl.Cell(
    init=lambda key, input_size: {"eigenvalues": jnp.zeros(3, complex), "u": jnp.zeros((input_size, 3))},
    start=lambda params, batch_size: jnp.zeros((batch_size, 3), complex),
    step=run_complex_step,
)
LEARNED_START_CELL = rl.Cell(
    init=lambda key, input_size: {"w": jnp.zeros((input_size + 3, 3)), "start": jnp.zeros(3)},
    start=lambda params, batch_size: jnp.tile(params["start"], (batch_size, 1)),
    step=run_concatenated_elman_step,
)
EMBEDDING_CELL = rl.Cell(
    init=None, start=lambda table, batch_size: None, step=lambda table, state, token: (None, table[token])
)


def make_linear_params(w, u=None):
    w = np.atleast_2d(np.asarray(w, float))
    return {"w": w, "u": np.eye(len(w)) if u is None else u}


def sum_last_output(ys):
    return ys[-1].sum()


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def sample_orthogonal(size, seed=0):
    return np.linalg.qr(sample_normal(size, size, seed=seed)).Q


def sample_params(model, input_size, scale=0.5, seed=0):
    """Sample every parameter in NumPy, so that no bias is zero and no initializer is compiled."""
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(lambda key: model.init(key, input_size), jax.eval_shape(jax.random.key, 0))

    def sample_leaf(template):
        real, imaginary = scale * rng.standard_normal((2, *template.shape))
        return (real + 1j * imaginary if jnp.iscomplexobj(template) else real).astype(template.dtype)

    return jax.tree.map(sample_leaf, shapes)


def _run_tapped_layer(layer, params, xs, taps):
    """Return the layer's outputs, with `taps` added to the state that enters each time step."""
    cell = layer.cell
    weights = params
    step_inputs = xs[::-1] if layer.reverse else xs
    if cell.prepare:
        weights, step_inputs = cell.prepare(params, step_inputs, jnp.arange(len(xs))[:, None], None)

    def run_tapped_step(state, inputs):
        step_taps, step_input = inputs
        state = jax.tree.map(
            lambda leaf, tap: leaf + tap if leaf.dtype.kind in "fc" else leaf, state, step_taps
        )
        return cell.step(weights, state, step_input)

    _, ys = jax.lax.scan(run_tapped_step, cell.start(params, 1), (taps, step_inputs))
    return ys[::-1] if layer.reverse else ys


def compute_reference_gradients(model, params, xs):
    """Differentiate the sum of the last outputs for one sequence `[T, D]`.

    Returns the gradients of each layer's state and of `xs`, by lag. The network is traversed here by hand, so
    that the reference is independent of the traversal under test.
    """
    network = as_network(model)
    params = key_by_layer(model, params)

    def compute_loss(taps, xs):
        ys = {"x": xs[:, None]}
        for layer in network.layers:
            layer_xs = jnp.concatenate([ys[name] for name in layer.sources], -1)
            ys[layer.name] = _run_tapped_layer(layer, params[layer.params_name], layer_xs, taps[layer.name])
        return sum(ys[layer.name][0 if layer.reverse else -1].sum() for layer in network.output_layers)

    def make_tap(leaf):
        return np.zeros((len(xs), *leaf.shape), complex if leaf.dtype.kind == "c" else float)

    taps = jax.tree.map(make_tap, jax.eval_shape(lambda: network.start(params, 1)))
    gradients = jax.jit(jax.grad(compute_loss, (0, 1)))(taps, xs)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[::-1], gradients)


def compute_log10_norms(tree):
    """Return log10 of the norm over all leaves, for each index of the first axis."""
    squared_norms = sum((abs(leaf) ** 2).reshape(len(leaf), -1).sum(1) for leaf in jax.tree.leaves(tree))
    with np.errstate(divide="ignore"):
        return np.log10(squared_norms) / 2
