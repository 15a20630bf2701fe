"""The nnx cell that `to_flax` returns. It has its own module because defining it imports `flax.nnx`."""

import math

import jax
from flax import nnx
from jax import Array

from rnnlab.execution import unroll
from rnnlab.nn.network import Model
from rnnlab.utils.pytrees import PyTree


class NnxCell(nnx.RNNCellBase):
    """An nnx cell that runs one time step of a model. Inputs can have any number of batch axes, or none."""

    def __init__(self, model: Model, params: PyTree) -> None:
        """Store each leaf of `params` as an `nnx.Param`."""
        leaves, treedef = jax.tree.flatten(params)
        self.model = nnx.static(model)
        self.treedef = nnx.static(treedef)
        self.weights = nnx.List([nnx.Param(leaf) for leaf in leaves])

    @property
    def params(self) -> PyTree:
        """The current parameters, in the structure that `unroll` and `gradient_flow` accept."""
        return jax.tree.unflatten(self.treedef, [weight[...] for weight in self.weights])

    @property
    def num_feature_axes(self) -> int:
        """The number of trailing input axes that are not batch axes."""
        return 1

    def initialize_carry(
        self, input_shape: tuple[int, ...], rngs: object = None, carry_init: object = None
    ) -> PyTree:
        """Return the model's initial state for inputs of `input_shape`. The other arguments are ignored."""
        batch_shape = input_shape[:-1]
        state = self.model.start(self.params, math.prod(batch_shape))
        return _unflatten_batch_axes(state, batch_shape)

    def __call__(self, carry: PyTree, inputs: Array) -> tuple[PyTree, Array]:
        """Run one time step on `[..., D]` inputs, and return the new carry and the output."""
        batch_shape = inputs.shape[:-1]
        state = _flatten_batch_axes(carry, batch_shape)
        xs = inputs.reshape(1, -1, inputs.shape[-1])
        state, ys = unroll(self.model, self.params, xs, engine="scan", state=state)
        return _unflatten_batch_axes((state, ys[0]), batch_shape)


def _flatten_batch_axes(tree: PyTree, batch_shape: tuple[int, ...]) -> PyTree:
    batch_size = math.prod(batch_shape)
    return jax.tree.map(lambda leaf: leaf.reshape(batch_size, *leaf.shape[len(batch_shape) :]), tree)


def _unflatten_batch_axes(tree: PyTree, batch_shape: tuple[int, ...]) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.reshape(*batch_shape, *leaf.shape[1:]), tree)
