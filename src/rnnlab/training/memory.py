"""Estimates of the memory that a run needs, computed before it starts."""

from pathlib import Path
from typing import NamedTuple

import jax
import psutil

from rnnlab.training.forward_pass import plan_pass_rematerialization
from rnnlab.training.run import Run
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import count_tree_bytes

WEIGHT_COPIES = 12  # parameters, gradient, optimizer state, best parameters, and copies of these while saving
BATCH_COPIES = 4  # the batch, and the intermediate arrays of sampling it
REGULARIZER_RESIDUAL_COPIES = 4  # the regularizer is never rematerialized, and makes several passes
PROBE_STATE_COPIES = 3  # state-sized arrays for each time step of one row of the gradient-flow probe
CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


class MemoryEstimate(NamedTuple):
    """A memory estimate: `weight_bytes` scales with the parameter count, `activation_bytes` with the batch."""

    weight_bytes: int
    activation_bytes: int

    @property
    def total_bytes(self) -> int:
        """The sum of `weight_bytes` and `activation_bytes`."""
        return self.weight_bytes + self.activation_bytes


def estimate_run_memory(run: Run) -> MemoryEstimate:
    """Estimate the peak memory of `run` from shapes alone."""
    predictor = run.build_predictor()
    batch_size = run.config.batch
    params = jax.eval_shape(run.init_params, 0)
    batch = run.task.infer_batch_shapes(batch_size)
    state = jax.eval_shape(lambda params: predictor.start(params, batch_size), params)
    sequence_length = len(batch.inputs)
    if run.truncation is not None:
        sequence_length += run.truncation.overlap

    plan = plan_pass_rematerialization(predictor, state, sequence_length, batch_size)
    activation_bytes = BATCH_COPIES * count_tree_bytes(batch)
    if run.config.regulariser:
        activation_bytes += REGULARIZER_RESIDUAL_COPIES * plan.full_residual_bytes
    else:
        activation_bytes += plan.stored_bytes
    if run.config.probe:
        activation_bytes += PROBE_STATE_COPIES * sequence_length * count_tree_bytes(state) // batch_size
    return MemoryEstimate(WEIGHT_COPIES * count_tree_bytes(params), activation_bytes)


def get_available_bytes() -> int:
    """Return the free memory of one local device."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    available_bytes = psutil.virtual_memory().available
    # psutil does not account for a container's memory limit.
    cgroup_limit = CGROUP_LIMIT_PATH.read_text().strip() if CGROUP_LIMIT_PATH.exists() else ""
    return min(available_bytes, int(cgroup_limit)) if cgroup_limit.isdigit() else available_bytes


def compute_max_concurrent_runs(run: Run) -> int:
    """Return the number of runs with the memory estimate of `run` that one device can hold concurrently.

    Raises:
        InputError: The estimate for one run exceeds the available memory.
    """
    estimate = estimate_run_memory(run)
    available_bytes = get_available_bytes()
    if estimate.total_bytes > available_bytes:
        is_weight_dominated = estimate.weight_bytes >= estimate.activation_bytes
        setting_names = "hidden or params" if is_weight_dominated else "length, batch or hidden"
        raise InputError(
            f"{run.labels.model} requires about {estimate.total_bytes / 1e9:,.1f} GB of memory, "
            f"but {available_bytes / 1e9:,.1f} GB are available. Lower {setting_names}."
        )
    return available_bytes // estimate.total_bytes
