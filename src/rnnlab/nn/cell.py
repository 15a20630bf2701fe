"""`Cell`, the interface of a recurrent cell, and `record`, which exposes values from inside a step.

Shapes throughout the package use `T` for time steps, `B` for the batch, `D` for input features and `H` for
hidden units.
"""

from collections.abc import Callable
from dataclasses import dataclass

from jax import Array
from jax.ad_checkpoint import checkpoint_name

from rnnlab.config.builtin_factory import FactoryProduct
from rnnlab.utils.pytrees import PyTree

# Distinguishes the names that `record` writes into a jaxpr from other uses of `checkpoint_name`.
RECORD_PREFIX = "rnnlab:"
CUSTOM_INITIALIZATION_LABEL = "own"  # stored in run.json and results.csv

CellStep = Callable[[PyTree, PyTree, PyTree], tuple[PyTree, Array]]


@dataclass(frozen=True, eq=False)
class Cell(FactoryProduct):
    """A recurrent cell, defined by pure functions. Only `init`, `start` and `step` are required.

    Shapes use `T` for time steps, `B` for the batch, `D` for input features and `H` for outputs.

    Attributes:
        init: `(key, input_size) -> params`. Samples the parameters, which can be any pytree of arrays.
        start: `(params, batch) -> state`. Returns the initial state for a batch size: a pytree in which every
            array has the batch as its first axis.
        step: `(params, state, x) -> (state, y)`, with `x` of shape `[B, D]` and `y` of shape `[B, H]`.
        prepare: `(params, xs, ts, key) -> (weights, step_inputs)`. Runs once before the loop, and computes
            values that depend on time or on `key` but not on the state. `step` then receives `weights` as
            `params`, and one time step of `step_inputs` as `x`. `ts` holds the `[T, B]` absolute time
            indices, and `key` can be None. `step_inputs` at time `t` may depend on `xs` only through `xs[t]`.
        initialisation: An object whose `str` names the initialization in tables and legends.
        unused: `params -> count`. Counts the weights that a mask removes, which `count_params` subtracts.
        latent: Whether the cell samples a latent variable and records its KL divergence as `kl`, which
            training adds to the loss.
        prior_step: The `step` that generation uses for a latent cell: it samples from the prior.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> def init(key, input_size):
        ...     return {"w": jax.random.normal(key, (input_size, 4))}
        >>> def start(params, batch):
        ...     return jnp.zeros((batch, 4))
        >>> def leaky_step(params, h, x):
        ...     h = 0.9 * h + x @ params["w"]
        ...     return h, h
        >>> cell = rl.Cell(init, start, leaky_step)
        >>> cell
        Cell(step=leaky_step)
        >>> state, ys = rl.unroll(cell, cell.init(jax.random.key(0), 3), jnp.ones((5, 2, 3)))
        >>> ys.shape
        (5, 2, 4)
    """

    init: Callable[[Array, int], PyTree]
    start: Callable[[PyTree, int], PyTree]
    step: CellStep
    prepare: Callable[[PyTree, Array, Array, Array | None], tuple[PyTree, PyTree]] | None = None
    initialisation: object = CUSTOM_INITIALIZATION_LABEL
    unused: Callable[[PyTree], int] | None = None
    latent: bool = False
    prior_step: CellStep | None = None

    def __repr__(self) -> str:
        """Return the factory call of a built-in cell, or the name of a custom cell's step function."""
        if self.factory_call is not None:
            return str(self.factory_call)
        step_function = getattr(self.step, "func", self.step)  # unwraps a `functools.partial`
        step_name = getattr(step_function, "__qualname__", type(step_function).__name__)
        return f"Cell(step={step_name.replace('.<locals>', '')})"


def record(**values: Array) -> None:
    """Expose gates or other intermediate values of a cell's step to `watch` and the diagnostics.

    Recording has no run-time cost unless the values are requested.

    Args:
        **values: `[B, ...]` arrays by name, where `B` is the batch size. Name the gate that retains the
            state `forget`, and the KL divergence of a latent cell `kl`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> def step(params, h, x):
        ...     f = rl.activations.sigmoid(x)
        ...     rl.record(forget=f)
        ...     return f * h + x, h
        >>> cell = rl.Cell(lambda key, size: {}, lambda params, batch: jnp.zeros((batch, 3)), step)
        >>> rl.watch(cell, {}, jnp.ones((5, 2, 3))).values["forget"].shape
        (5, 2, 3)
    """
    for name, value in values.items():
        checkpoint_name(value, RECORD_PREFIX + name)
