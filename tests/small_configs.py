"""Settings and custom code that are small enough to train in any test."""

# Tests that change only traced or host settings share one compilation.
SMALL_RUN = {
    "model": "gru",
    "task": "adding",
    "length": 6,
    "hidden": 4,
    "batch": 8,
    "steps": 40,
    "eval_every": 10,
    "probe": False,
    "engine": "scan",
}

CUSTOM_CELL_SOURCE = """
import jax
import jax.numpy as jnp

import rnnlab as rl


def leaky(hidden=4, leak=0.5):
    def init(key, input_size):
        return {"w": jax.random.normal(key, (input_size, hidden))}

    def start(params, batch):
        return jnp.zeros((batch, hidden))

    def step(params, h, x):
        h = leak * h + jnp.tanh(x @ params["w"])
        return h, h

    return rl.Cell(init=init, start=start, step=step)


def broken():
    return rl.Cell(lambda key, size: {}, lambda params, batch: jnp.zeros((batch, 1)), lambda p, h, x: p["lost"])
"""


def format_flags(settings):
    """Return `settings` as command-line arguments."""
    arguments = []
    for name, value in settings.items():
        flag_name = name.replace("_", "-")
        if value is False:
            arguments.append(f"--no-{flag_name}")
        else:
            arguments += [f"--{flag_name}", str(value)]
    return arguments
