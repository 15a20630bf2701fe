"""Import of the weights of torch's `nn.RNN`, `nn.GRU` and `nn.LSTM`, without importing torch."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab.cells import gru, lstm, srn
from rnnlab.cells.gated_recurrent_unit import GRU_GATES
from rnnlab.cells.lstm_core import LSTM_GATES
from rnnlab.config.validation import convert_value
from rnnlab.nn.cell import Cell
from rnnlab.nn.linear import Linear
from rnnlab.nn.network import Model, as_network, bidirectional, stack, unkey_by_layer
from rnnlab.utils.errors import InputError, make_unknown_name_error
from rnnlab.utils.pytrees import PyTree

Nonlinearity = Literal["tanh", "relu"]

IMPORTED_INITIALIZATION_LABEL = "imported"
RECURRENT_KEY_PATTERN = re.compile(
    r"(?P<prefix>(?:.*\.)?)"
    r"(?P<parameter>(?:weight|bias)_(?:ih|hh|hr))"
    r"(?:_l(?P<layer>\d{1,4}))?"
    r"(?P<reverse>_reverse)?"
)


class ImportedModel(NamedTuple):
    """A model, its parameters and its number of input features."""

    model: Model
    params: PyTree
    input_size: int


class _CellType(enum.Enum):
    """The type of a torch module. The value is the number of gates in each of its weight matrices."""

    RNN = 1
    GRU = 3
    LSTM = 4


def from_torch(
    state_dict: Mapping[str, object], nonlinearity: Nonlinearity | None = None, *, prefix: str | None = None
) -> tuple[Model, PyTree]:
    """Import the `nn.RNN`, `nn.GRU` or `nn.LSTM` in a torch state dict.

    Args:
        state_dict: Tensors or arrays by name. Keys that do not belong to a recurrent module are ignored.
        nonlinearity: "tanh" or "relu". Required for an `nn.RNN`, whose state dict does not store it.
        prefix: The name of the module to import, such as "encoder.rnn". Required if there are several.

    Returns:
        `(model, params)`. The model is a `Cell` for one forward layer, and a `Network` otherwise. It takes
        time-major inputs, even if the module had `batch_first=True`.

    Raises:
        InputError: If `prefix` does not identify exactly one recurrent module, if `nonlinearity` is missing or
            does not apply, if the module has a projection (`proj_size`), or if a weight is missing, has the
            wrong shape, or is not finite floating point.

    Examples:
        >>> import numpy as np
        >>> import rnnlab as rl
        >>> state_dict = {"rnn.weight_ih_l0": np.zeros((12, 3)), "rnn.weight_hh_l0": np.zeros((12, 4))}
        >>> model, params = rl.interop.from_torch(state_dict)  # a GRU: 3 gates of 4 units
        >>> rl.count_params(model, params)
        84
    """
    imported_model = import_state_dict(state_dict, nonlinearity, prefix)
    return imported_model.model, imported_model.params


def import_state_dict(
    state_dict: Mapping[str, object], nonlinearity: Nonlinearity | None, prefix: str | None
) -> ImportedModel:
    """Import a state dict as `from_torch` does, and also return the input size."""
    reader = _ModuleReader(state_dict, prefix)
    row_count, hidden_size = reader.read_array("weight_hh").shape
    input_size = reader.read_array("weight_ih").shape[1]
    nonlinearity = convert_value("nonlinearity", nonlinearity, Nonlinearity | None)
    cell_type = _infer_cell_type(row_count, hidden_size)
    cell = _build_cell(cell_type, hidden_size, nonlinearity)

    layer_params = []
    for layer_index in range(reader.layer_count):
        layer_input_size = input_size if layer_index == 0 else hidden_size * len(reader.direction_suffixes)
        for suffix in reader.direction_suffixes:
            w_x = reader.read_array("weight_ih", layer_index, suffix, (row_count, layer_input_size)).T
            w_h = reader.read_array("weight_hh", layer_index, suffix, (row_count, hidden_size)).T
            biases = [
                reader.read_array(name, layer_index, suffix, (row_count,)) for name in reader.bias_names
            ]
            layer_params.append(jax.tree.map(jnp.asarray, _convert_params(cell_type, w_x, w_h, biases)))

    model: Model = replace(cell, initialisation=IMPORTED_INITIALIZATION_LABEL)
    if len(reader.direction_suffixes) == 2:
        model = bidirectional(model)
    if reader.layer_count > 1:
        model = stack(*[model] * reader.layer_count)
    layer_names = [layer.name for layer in as_network(model).layers]
    params = unkey_by_layer(model, dict(zip(layer_names, layer_params, strict=True)))
    return ImportedModel(model, params, input_size)


class _ModuleReader:
    """The structure and the validated arrays of one recurrent module in a state dict."""

    def __init__(self, state_dict: Mapping[str, object], prefix: str | None) -> None:
        key_matches = _match_module_keys(state_dict, prefix)
        self.state_dict = state_dict
        self.key_prefix = key_matches[0]["prefix"]
        layer_indices = [int(match["layer"]) for match in key_matches if match["layer"] is not None]
        self.has_layer_indices = bool(layer_indices)  # false for nn.RNNCell, nn.GRUCell and nn.LSTMCell
        self.layer_count = 1 + max(layer_indices, default=0)
        is_bidirectional = any(match["reverse"] for match in key_matches)
        self.direction_suffixes = ("", "_reverse") if is_bidirectional else ("",)
        has_biases = any(match["parameter"].startswith("bias") for match in key_matches)
        self.bias_names = ("bias_ih", "bias_hh") if has_biases else ()

    def read_array(
        self,
        parameter_name: str,
        layer_index: int = 0,
        direction_suffix: str = "",
        expected_shape: tuple[int, ...] | None = None,
    ) -> np.ndarray:
        """Return one weight or bias. Without `expected_shape`, any non-empty matrix is accepted."""
        layer_suffix = f"_l{layer_index}" if self.has_layer_indices else ""
        key = f"{self.key_prefix}{parameter_name}{layer_suffix}{direction_suffix}"
        if key not in self.state_dict:
            raise InputError(f"The state dict is missing the key {key!r}.")
        array = _convert_tensor(key, self.state_dict[key])
        if expected_shape is None:
            if array.ndim != 2 or array.size == 0:
                raise InputError(f"{key!r} has shape {array.shape}, expected a non-empty matrix.")
        elif array.shape != expected_shape:
            raise InputError(f"{key!r} has shape {array.shape}, expected {expected_shape}.")
        return array


def _match_module_keys(state_dict: Mapping[str, object], prefix: str | None) -> list[re.Match[str]]:
    """Return the matches of `RECURRENT_KEY_PATTERN` for the keys of the module that `prefix` selects."""
    if not isinstance(state_dict, Mapping):
        raise InputError(
            f"state_dict must be a mapping, such as module.state_dict(), got {type(state_dict).__name__}."
        )
    matches_by_module: dict[str, list[re.Match[str]]] = {}
    for key in state_dict:
        if match := RECURRENT_KEY_PATTERN.fullmatch(str(key)):
            matches_by_module.setdefault(match["prefix"].removesuffix("."), []).append(match)
    if not matches_by_module:
        raise InputError(
            "The state dict has no weights of an nn.RNN, nn.LSTM or nn.GRU: "
            "no key has a suffix such as 'weight_hh_l0'."
        )
    if prefix is None and len(matches_by_module) > 1:
        module_names = ", ".join(map(repr, matches_by_module))
        raise InputError(
            f"The state dict has several recurrent modules ({module_names}). Select one with prefix."
        )
    module_name = next(iter(matches_by_module)) if prefix is None else prefix.removesuffix(".")
    if module_name not in matches_by_module:
        raise make_unknown_name_error("prefix", prefix, matches_by_module)
    for match in matches_by_module[module_name]:
        if match["parameter"].endswith("hr"):
            raise InputError(
                f"{match[0]!r} belongs to an LSTM projection (proj_size), which is not supported."
            )
    return matches_by_module[module_name]


def _convert_tensor(key: str, tensor: Any) -> np.ndarray:
    """Convert a torch tensor or an array to float32, which is exact for half precision. Float64 is kept."""
    if hasattr(tensor, "detach"):  # a torch tensor, which can require gradients, be on a GPU or be bfloat16
        tensor = tensor.detach().cpu()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
    array = np.asarray(tensor)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        raise InputError(f"{key!r} must have a floating-point dtype, got {array.dtype}.")
    if array.dtype != np.float64:
        array = array.astype(np.float32)
    if not np.isfinite(array).all():
        raise InputError(f"{key!r} contains NaN or infinity: {array[~np.isfinite(array)][0]}.")
    return array


def _infer_cell_type(row_count: int, hidden_size: int) -> _CellType:
    for cell_type in _CellType:
        if row_count == cell_type.value * hidden_size:
            return cell_type
    raise InputError(
        f"weight_hh has shape {(row_count, hidden_size)}, expected (H, H) for an nn.RNN, "
        "(3H, H) for an nn.GRU or (4H, H) for an nn.LSTM with H hidden units."
    )


def _build_cell(cell_type: _CellType, hidden_size: int, nonlinearity: Nonlinearity | None) -> Cell:
    if cell_type is _CellType.RNN:
        if nonlinearity is None:
            raise InputError(
                "nonlinearity is required for an nn.RNN, whose state dict does not store it. Pass tanh or relu."
            )
        return srn(hidden_size, activation=nonlinearity)
    if nonlinearity == "relu":
        raise InputError(
            f"nonlinearity='relu' applies only to an nn.RNN, but the weights are of an nn.{cell_type.name}."
        )
    return gru(hidden_size, reset="after") if cell_type is _CellType.GRU else lstm(hidden_size)


def _convert_params(
    cell_type: _CellType, w_x: np.ndarray, w_h: np.ndarray, biases: Sequence[np.ndarray]
) -> PyTree:
    """Convert the weights of one layer and direction. `biases` is empty or `(bias_ih, bias_hh)`.

    The gate order of torch equals that of the built-in cells. Its two biases are summed, except in the GRU's
    candidate, where the reset gate multiplies `bias_hh`.
    """
    if cell_type is _CellType.RNN:
        return {"affine": _make_linear((w_x, w_h), biases)}
    if cell_type is _CellType.LSTM:
        return {"gates": _make_linear((w_x, w_h), biases, gates=LSTM_GATES)}
    hidden_size = len(w_h)
    gate_columns = slice(2 * hidden_size)
    candidate_columns = slice(2 * hidden_size, None)
    return {
        "gates": _make_linear((w_x, w_h), biases, gate_columns, GRU_GATES),
        "candidate_x": _make_linear(w_x, biases[:1], candidate_columns),
        "candidate_h": _make_linear(w_h, biases[1:], candidate_columns),
    }


def _make_linear(
    matrices: PyTree,
    biases: Sequence[np.ndarray],
    columns: slice = slice(None),
    gates: tuple[str, ...] | None = None,
) -> Linear:
    """Build a `Linear` from `columns` of one matrix or a tuple of them, and of the sum of `biases`."""
    bias: PyTree = sum(vector[columns] for vector in biases) if biases else None
    return Linear(jax.tree.map(lambda matrix: matrix[:, columns], matrices), bias, gates)
