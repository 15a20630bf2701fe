"""The custom cell of the `custom_file` and `custom_object` fixtures. Its names are stored in their checkpoints."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import rnnlab as rl


class LeakyState(NamedTuple):
    activation: jax.Array
    average: jax.Array


def leaky(hidden: int = 3, decay: float = 0.5):
    def init(key, input_size):
        input_key, recurrent_key = jax.random.split(key)
        weights = (
            jax.random.normal(input_key, (input_size, hidden)) / input_size**0.5,
            jax.random.normal(recurrent_key, (hidden, hidden)) / hidden**0.5,
        )
        return {"affine": rl.Linear(weights, jnp.zeros(hidden), gates=1), "scale": jnp.ones(hidden)}

    def start(params, batch):
        return LeakyState(jnp.zeros((batch, hidden)), jnp.zeros((batch, hidden)))

    def step(params, state, x):
        (preactivation,) = params["affine"](x, state.average)
        activation = rl.activations.tanh(preactivation)
        average = decay * state.average + (1 - decay) * activation
        return LeakyState(activation, average), params["scale"] * average + state.activation

    return rl.Cell(init=init, start=start, step=step)
