"""The names under which format 1 stores the training state, the history, the result and the metadata.

Changing a string here makes existing runs unreadable. Python identifiers are not part of the format.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import jax

from rnnlab.utils.pytrees import PyTree

T = TypeVar("T")

# From dataclass fields to the components of the `state/...` keys of checkpoint.npz, in pytree leaf order.
TRAIN_STATE_NAMES = {
    "params": "params",
    "optimizer_state": "optimizer",
    "carry": "carry",
    "step": "step",
    "diverged": "diverged",
    "metric_sums": "sums",
}
STREAM_CARRY_NAMES = {"state": "state", "context": "recent"}
SEGMENT_NAMES = {
    "inputs": "inputs",
    "valid_mask": "mask",
    "targets": "targets",
    "loss_mask": "counted",
    "accuracy_mask": "judged",
}
METRIC_SUMS_NAMES = {
    "clipped_count": "clipped",
    "gradient_norms": "grad_norm",
    "loss": "train_loss",
    "update_count": "updates",
}

# The `history/...` keys of checkpoint.npz, which are also the keys of `Trained.history`.
HISTORY_CLIPPED = "clipped"
HISTORY_GRADIENT_NORM_PREFIX = "grad_norm/"
HISTORY_TRAIN_LOSS = "train_loss"
HISTORY_STEP = "step"
HISTORY_VALID_LOSS = "valid_loss"
HISTORY_VALID_ACCURACY = "valid_accuracy"
HISTORY_VALID_SOLVED = "valid_solved"
HISTORY_FLOW = "flow"

# The keys of "result" in run.json, which are also columns of results.csv.
RESULT_STATUS = "status"
RESULT_REASON = "reason"
RESULT_UPDATE_COUNT = "steps"
RESULT_SOLVED = "solved"
RESULT_VALID_LOSS = "valid_loss"
RESULT_BEST_STEP = "best_step"
RESULT_SOLVED_AT = "solved_at"
RESULT_TEST_LOSS = "test_loss"
RESULT_TEST_ACCURACY = "test_accuracy"
RESULT_LENGTH_SEPARATOR = "@"  # as in "test_loss@400"

# Keys of "about" in run.json, which are also columns of results.csv.
METADATA_PARAM_COUNT = "params"
METADATA_DEVICE_KIND = "device"
METADATA_ENGINE_NAMES = "engine_used"

# From the fields of `RunLabels` to keys of "settings" in run.json.
LABEL_NAMES = {
    "model": "model",
    "task": "task",
    "optimizer": "optimizer",
    "window": "window",
    "length": "length",
    "data": "data",
    "param_budget": "param_budget",
}


def register_stored_pytree(stored_names: Mapping[str, str]) -> Callable[[type[T]], type[T]]:
    """Make a decorator that registers a dataclass as a pytree whose key paths use the stored names.

    Args:
        stored_names: The stored name of every field, in leaf order.
    """

    def flatten_with_keys(node: object) -> tuple[list[tuple[jax.tree_util.DictKey, PyTree]], None]:
        children = []
        for field_name, stored_name in stored_names.items():
            children.append((jax.tree_util.DictKey(stored_name), getattr(node, field_name)))
        return children, None

    def register_class(cls: type[T]) -> type[T]:
        field_names = list(inspect.signature(cls).parameters)
        if field_names != list(stored_names):
            raise TypeError(f"{cls.__name__} must have the fields {list(stored_names)}, got {field_names}.")

        def unflatten_children(_: None, children: Iterable[PyTree]) -> T:
            return cls(*children)

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten_children)
        return cls

    return register_class
