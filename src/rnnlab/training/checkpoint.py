"""The state of a run between two updates, as NumPy arrays that can be saved or sent to another process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import jax
import numpy as np

from rnnlab.training.history import History
from rnnlab.training.result import RunMetadata, RunResult
from rnnlab.training.stored_names import TRAIN_STATE_NAMES
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

NamedArrays = dict[str, np.ndarray]


@dataclass
class RunCheckpoint:
    """The training state, best parameters, history and result from which a run is resumed or reported.

    Attributes:
        state: The flattened `TrainState`. Empty before the run starts.
        best_params: The flattened parameters of the best evaluation.
        previous_best_params: `best_params` before a final evaluation whose step is not a multiple of
            `eval_every`. Resuming with a larger `steps` discards that evaluation and restores these.
        history: The completed evaluations.
        lags: The lags of each evaluation's `flow`.
        seconds: The time spent on training and evaluation, excluding compilation.
        metadata: The parameter count, device and engines. None until `train_jobs` sets it.
        result: The status and scores. None until the run has ended.
    """

    state: NamedArrays = field(default_factory=dict)
    best_params: NamedArrays = field(default_factory=dict)
    previous_best_params: NamedArrays = field(default_factory=dict)
    history: History = field(default_factory=History)
    lags: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    seconds: float = 0.0
    metadata: RunMetadata | None = None
    result: RunResult | None = None

    @property
    def step(self) -> int:
        """The number of updates performed."""
        return int(self.state.get(TRAIN_STATE_NAMES["step"], 0))


def flatten_named_arrays(tree: PyTree) -> NamedArrays:
    """Return the leaves of `tree` by their key paths, such as `readout/w`."""
    return {_format_path(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def unflatten_named_arrays(arrays: Mapping[str, np.ndarray], template: PyTree) -> PyTree:
    """Rebuild a pytree with the structure, shapes and dtypes of `template` from its named leaves.

    Raises:
        InputError: An array is missing or unexpected, or has a different shape than in `template`.
    """
    expected_shapes = {_format_path(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(template)}
    for name in sorted(expected_shapes.keys() | arrays.keys()):
        if name not in arrays:
            mismatch = f"the array {name} of shape {expected_shapes[name]} is missing"
        elif name not in expected_shapes:
            mismatch = f"the model has no array {name}"
        elif arrays[name].shape != expected_shapes[name]:
            mismatch = f"{name} has shape {arrays[name].shape}, expected {expected_shapes[name]}"
        else:
            continue
        raise InputError(f"The saved parameters do not match the model: {mismatch}.")
    return jax.tree.map_with_path(lambda path, leaf: arrays[_format_path(path)].astype(leaf.dtype), template)


def _format_path(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
