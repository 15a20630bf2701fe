"""Validation of a task's fields, of its batch shapes, and of the values of one small batch."""

import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab import heads
from rnnlab.config.settings import SETTINGS
from rnnlab.tasks.batch import Batch, format_array_type
from rnnlab.tasks.sources import Sampler, SyntheticSource
from rnnlab.tasks.task import Task
from rnnlab.utils.errors import InputError, make_unknown_name_error
from rnnlab.utils.jit import jit_fast_compile
from rnnlab.utils.pytrees import make_abstract_key

PROBE_BATCH_SIZE = 7  # an unlikely sequence length, so that transposed time and batch axes are detected
TARGET_AT_VALUES = ("end", "steps")
VALID_DEFAULT_KEYS = (
    *(name for name, setting in SETTINGS.items() if setting.task_may_override),
    "lrs",
    "seeds",
)


def check(task: object) -> None:
    """Validate a task. Every run calls this before it trains.

    The fields of every task are checked. If `task.sample` is a function, it is traced to check the shapes and
    dtypes of its batches. A custom one is also run once, to check the values of a batch of 7 sequences.

    Args:
        task: The object to validate, which must be a `Task`.

    Raises:
        InputError: If a field, shape, dtype or value is invalid. The message names the first violation.

    Examples:
        >>> import dataclasses
        >>> import rnnlab as rl
        >>> task = rl.tasks.adding()
        >>> rl.tasks.check(task)
        >>> try:
        ...     rl.tasks.check(dataclasses.replace(task, baseline=None))
        ... except rl.InputError as error:
        ...     print(error)
        Task.baseline must be a finite number, got None.
    """
    if not isinstance(task, Task):
        raise InputError(f"task must be an rnnlab.Task, got {type(task).__name__}.")
    _validate_fields(task)
    source = task.source
    if not isinstance(source, SyntheticSource):
        return
    batch_shapes = _trace_sampler(source.sampler, PROBE_BATCH_SIZE)
    larger_batch_shapes = _trace_sampler(source.sampler, PROBE_BATCH_SIZE + 1)
    _validate_batch_axis(batch_shapes, PROBE_BATCH_SIZE)
    _validate_batch_axis(larger_batch_shapes, PROBE_BATCH_SIZE + 1)
    _validate_input_type(task, batch_shapes)
    _validate_optional_fields(task, batch_shapes)
    _validate_target_shape(task, batch_shapes)
    if callable(task.sample) and not _is_defined_in(task.sample, "rnnlab"):
        sample_batch = jit_fast_compile(task.sample, static_argnums=1)
        _validate_batch_values(task, sample_batch(jax.random.key(0), PROBE_BATCH_SIZE))


def _validate_fields(task: Task) -> None:
    if not callable(task.sample) and not hasattr(task.sample, "sample_batch"):
        raise InputError(
            f"Task.sample must be a function (key, batch_size) -> Batch, got {type(task.sample).__name__}."
        )
    if not isinstance(task.head, heads.Head):
        raise InputError(
            "Task.head must be a Head, such as rnnlab.heads.categorical(4) or rnnlab.heads.regression(), "
            f"got {type(task.head).__name__}."
        )
    if not isinstance(task.baseline, numbers.Real) or not math.isfinite(task.baseline):
        raise InputError(f"Task.baseline must be a finite number, got {task.baseline!r}.")
    if task.target_at not in TARGET_AT_VALUES:
        raise make_unknown_name_error("target_at", task.target_at, TARGET_AT_VALUES)
    if task.solved is not None and not callable(task.solved):
        raise InputError(
            "Task.solved must be a function of a Score, such as `lambda score: score.loss < 0.01`, "
            f"got {type(task.solved).__name__}."
        )
    for name in task.defaults:
        if name not in VALID_DEFAULT_KEYS:
            raise make_unknown_name_error("Task.defaults key", name, VALID_DEFAULT_KEYS)


def _trace_sampler(sampler: Sampler, batch_size: int) -> Batch:
    """Return the shapes and dtypes of a batch of `sampler`."""
    try:
        batch = jax.eval_shape(lambda key: sampler(key, batch_size), make_abstract_key())
    except InputError:
        raise
    except Exception as error:
        first_line = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Task.sample(key, batch_size) raised {type(error).__name__}: {first_line}. "
            "It is traced by JAX, so it must use jax.numpy and jax.random."
        ) from error
    if not isinstance(batch, Batch):
        raise InputError(
            f"Task.sample must return rnnlab.Batch(inputs, targets), got {type(batch).__name__}."
        )
    if not hasattr(batch.inputs, "shape") or not hasattr(batch.targets, "shape"):
        raise InputError(f"Task.sample must return rnnlab.Batch(inputs, targets) of arrays, got {batch!r}.")
    return batch


def _validate_batch_axis(batch: Batch, batch_size: int) -> None:
    shape = batch.inputs.shape
    if shape[1:2] != (batch_size,) or 0 in shape:
        raise InputError(
            "Batch.inputs must be nonempty and time-major, [T, B, ...]; "
            f"got shape {list(shape)} for batch_size={batch_size}."
        )


def _validate_input_type(task: Task, batch: Batch) -> None:
    if task.symbols is None:
        is_valid = batch.inputs.ndim == 3
    else:
        is_valid = batch.inputs.ndim == 2 and jnp.issubdtype(batch.inputs.dtype, jnp.integer)
    if not is_valid:
        raise InputError(
            "Batch.inputs must be features [T, B, D], or integer tokens [T, B] if Task.symbols is set; "
            f"got {format_array_type(batch.inputs)} with symbols={task.symbols}."
        )


def _validate_optional_fields(task: Task, batch: Batch) -> None:
    loss_shape = _get_loss_shape(task, batch)
    _validate_optional_array("lengths", batch.lengths, (PROBE_BATCH_SIZE,), jnp.integer)
    _validate_optional_array("fresh", batch.fresh, (PROBE_BATCH_SIZE,), jnp.bool_)
    _validate_optional_array("cues", batch.cues, batch.inputs.shape[:2], jnp.bool_)
    _validate_optional_array("scored", batch.scored, loss_shape, jnp.bool_)
    _validate_optional_array("judged", batch.judged, loss_shape, jnp.bool_)


def _validate_optional_array(
    field_name: str, value: jax.Array | None, expected_shape: tuple[int, ...], expected_dtype: type
) -> None:
    if value is None:
        return
    if getattr(value, "shape", None) != expected_shape or not jnp.issubdtype(value.dtype, expected_dtype):
        raise InputError(
            f"Batch.{field_name} must be an array of {expected_dtype.__name__} with shape {list(expected_shape)}, "
            f"got {format_array_type(value)}."
        )


def _validate_target_shape(task: Task, batch: Batch) -> None:
    loss_shape = _get_loss_shape(task, batch)
    outputs = jax.ShapeDtypeStruct((*loss_shape, task.head.size), jnp.float32)
    prediction_shape = jax.eval_shape(task.head.predict, outputs).shape
    try:
        is_valid = jax.eval_shape(task.head.loss, outputs, batch.targets).shape == loss_shape
    except (TypeError, ValueError):
        is_valid = False
    # A built-in loss would broadcast wrongly shaped targets. A custom loss may define any target shape.
    if _has_builtin_loss(task) and batch.targets.shape != prediction_shape:
        is_valid = False
    if not is_valid:
        raise InputError(
            f'With head={task.head!r}, target_at="{task.target_at}" and batch_size={PROBE_BATCH_SIZE}, '
            f"Batch.targets must have shape {list(prediction_shape)}, got {list(batch.targets.shape)}."
        )


def _validate_batch_values(task: Task, batch: Batch) -> None:
    batch = jax.tree.map(np.asarray, batch)
    sequence_length = len(batch.inputs)
    lengths = np.full(PROBE_BATCH_SIZE, sequence_length) if batch.lengths is None else batch.lengths
    if lengths.min() < 0 or lengths.max() > sequence_length:
        raise InputError(
            f"Batch.lengths must be from 0 to the sequence length ({sequence_length}), "
            f"got values from {lengths.min()} to {lengths.max()}."
        )
    valid_mask = np.arange(sequence_length)[:, None] < lengths
    loss_mask = valid_mask if task.target_at == "steps" else valid_mask[0]
    if batch.scored is not None:
        loss_mask = loss_mask & batch.scored
    has_class_targets = _has_builtin_loss(task) and batch.targets.shape == loss_mask.shape
    _validate_elements("inputs", batch.inputs[valid_mask], task.symbols)
    _validate_elements("targets", batch.targets[loss_mask], task.head.size if has_class_targets else None)


def _validate_elements(field_name: str, values: jax.Array, category_count: int | None) -> None:
    """Require finite `values` that are in `range(category_count)`, if that is given.

    Otherwise an out-of-range token would silently be a zero input, and an out-of-range class would have zero loss.
    """
    if not np.isfinite(values).all():
        raise InputError(
            f"Batch.{field_name} contains NaN or infinity: {values[~np.isfinite(values)][0]}. "
            "Mask missing targets with Batch(scored=...)."
        )
    if category_count is None:
        return
    invalid_values = values[~np.isin(values, np.arange(category_count))]
    if invalid_values.size > 0:
        raise InputError(
            f"Batch.{field_name} must be integers from 0 to {category_count - 1}, got {invalid_values[0]}."
        )


def _get_loss_shape(task: Task, batch: Batch) -> tuple[int, ...]:
    """Return `(T, B)` if every time step has a target, otherwise `(B,)`."""
    return batch.inputs.shape[:2] if task.target_at == "steps" else (PROBE_BATCH_SIZE,)


def _has_builtin_loss(task: Task) -> bool:
    return _is_defined_in(task.head.loss, heads.__name__)


def _is_defined_in(function: object, package_name: str) -> bool:
    module_name = str(getattr(function, "__module__", ""))
    return module_name == package_name or module_name.startswith(f"{package_name}.")
