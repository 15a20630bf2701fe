"""Conversion between flax cells and rnnlab models. `flax.linen` and `flax.nnx` are imported on first use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from rnnlab.nn.cell import Cell
from rnnlab.nn.network import Model, as_network
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

if TYPE_CHECKING:
    from flax import linen, nnx

    from rnnlab.interop.nnx_cell import NnxCell

    NnxCellFactory = Callable[[int, nnx.Rngs], nnx.Module]

FLAX_INITIALIZATION_LABEL = "flax"


class NnxParams(struct.PyTreeNode):
    """The parameters of an imported nnx cell.

    Attributes:
        weights: The values of its `nnx.Param` variables, as a nested dict. The name is a key of checkpoint.npz.
        input_size: The number of input features that the module was built for.
    """

    weights: PyTree
    input_size: int = struct.field(pytree_node=False)


def from_flax(source: NnxCellFactory | nnx.Module | linen.Module) -> Cell:
    """Convert a flax recurrent cell to a `Cell`.

    Args:
        source: One of three forms. For a function `(input_size, rngs) -> nnx cell`, `init` samples new
            parameters. For an nnx cell, `init` returns its current parameters and ignores the key. For a linen
            cell, the parameters are flax's `variables["params"]`.

    Returns:
        A cell whose state is the flax carry.

    Raises:
        InputError: If `source` has none of these forms, or is not a recurrent cell with one feature axis. An nnx
            cell is validated by `init`, which also rejects an input size that differs from the cell's.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> from flax import linen
        >>> cell = rl.interop.from_flax(linen.GRUCell(4))
        >>> sorted(jax.eval_shape(lambda key: cell.init(key, 3), jax.random.key(0)))
        ['hn', 'hr', 'hz', 'in', 'ir', 'iz']
    """
    from flax import linen

    if isinstance(source, linen.Module):
        _validate_recurrent_cell(source)
        return _wrap_linen_cell(source)

    from flax import nnx

    if isinstance(source, nnx.Module):
        return _wrap_nnx_factory(lambda input_size, rngs: source)
    if isinstance(source, type) or not callable(source):
        raise InputError(
            "source must be a flax cell instance or a function (input_size, rngs) that returns an nnx cell, "
            f"got {source!r}."
        )
    return _wrap_nnx_factory(source)


def to_flax(model: Model, input_size: int, *, rngs: nnx.Rngs | None = None, params: PyTree = None) -> NnxCell:
    """Convert a model to a cell for `nnx.RNN`.

    Flax then runs the time loop, so the engines are not used, and the model receives no PRNG key for noise.

    Args:
        model: A cell, or a network in which every layer runs forward in time.
        input_size: The number of input features.
        rngs: The random streams from which to sample new parameters. Pass either this or `params`.
        params: Existing parameters of `model`.

    Returns:
        An `nnx.RNNCellBase`. Its `params` property returns the current parameters in the structure of `model`.

    Raises:
        InputError: If `model` has a backward layer, or if both or neither of `rngs` and `params` are set.

    Examples:
        >>> import jax.numpy as jnp
        >>> import rnnlab as rl
        >>> from flax import nnx
        >>> rnn = nnx.RNN(rl.interop.to_flax(rl.cells.srn(4), 3, rngs=nnx.Rngs(0)), time_major=True)
        >>> rnn(jnp.ones((5, 2, 3))).shape
        (5, 2, 4)
    """
    from rnnlab.interop.nnx_cell import NnxCell

    if not as_network(model).causal:
        raise InputError(
            "model must run forward in time, got a bidirectional network. "
            "Convert each direction separately and combine them with nnx.Bidirectional."
        )
    if (rngs is None) == (params is None):
        passed_arguments = "neither" if rngs is None else "both"
        raise InputError(
            f"to_flax requires exactly one of rngs, to sample new parameters, and params; got {passed_arguments}."
        )
    if rngs is not None:
        params = model.init(rngs.params(), input_size)
    return NnxCell(model, params)


def _validate_recurrent_cell(module: object) -> None:
    class_name = type(module).__name__
    if not hasattr(module, "initialize_carry"):
        raise InputError(f"{class_name} is not a recurrent cell: it has no initialize_carry method.")
    feature_axis_count = getattr(module, "num_feature_axes", 1)
    if feature_axis_count != 1:
        raise InputError(f"{class_name} has {feature_axis_count} feature axes, expected 1.")


def _wrap_linen_cell(module: linen.Module) -> Cell:
    def init_state(params: PyTree, batch: int) -> PyTree:
        return module.initialize_carry(jax.random.key(0), (batch, 1))

    def init_params(key: Array, input_size: int) -> PyTree:
        return module.init(key, init_state(None, 1), jnp.zeros((1, input_size)))["params"]

    def step(params: PyTree, state: PyTree, x: Array) -> PyTree:
        return module.apply({"params": params}, state, x)

    return Cell(init_params, init_state, step, initialisation=FLAX_INITIALIZATION_LABEL)


def _split_nnx_cell(factory: NnxCellFactory, input_size: int, key: Array) -> tuple[PyTree, ...]:
    """Build and validate an nnx cell, and return its graph definition, its parameters and its other state."""
    from flax import nnx

    module = factory(input_size, nnx.Rngs(key))
    _validate_recurrent_cell(module)
    if not isinstance(module, nnx.Module):
        raise InputError(
            f"The function passed to from_flax must return an nnx cell, got {type(module).__name__}. "
            "Pass a linen cell to from_flax directly."
        )
    expected_size = getattr(module, "in_features", input_size)
    if expected_size != input_size:
        raise InputError(
            f"The flax cell expects {expected_size} input features, got input_size={input_size}."
        )
    return nnx.split(module, nnx.Param, ...)


def _wrap_nnx_factory(factory: NnxCellFactory) -> Cell:
    from flax import nnx

    @functools.cache
    def get_module_template(input_size: int) -> tuple[PyTree, ...]:
        # The cached value outlives the current trace, so it must hold no tracer.
        with jax.core.eval_context():
            return _split_nnx_cell(factory, input_size, jax.random.key(0))

    def build_module(params: NnxParams) -> Any:  # nnx.Module does not declare the methods of a cell
        module = nnx.merge(*get_module_template(params.input_size), copy=True)
        nnx.update(module, params.weights)
        return module

    def init_params(key: Array, input_size: int) -> NnxParams:
        _, param_state, _ = _split_nnx_cell(factory, input_size, key)
        return NnxParams(nnx.to_pure_dict(param_state), input_size)

    def init_state(params: NnxParams, batch: int) -> PyTree:
        return build_module(params).initialize_carry((batch, params.input_size), nnx.Rngs(0))

    def step(params: NnxParams, state: PyTree, x: Array) -> tuple[PyTree, Array]:
        return build_module(params)(state, x)

    return Cell(init_params, init_state, step, initialisation=FLAX_INITIALIZATION_LABEL)
