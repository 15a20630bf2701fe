"""The `Executor` protocol, and the executor for the local cores or accelerators."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeVar

import jax

from rnnlab.training import Run, memory
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.loop import TrainingJob, train_jobs
from rnnlab.training.trainer import get_trainer
from rnnlab.utils.platform import get_platform
from rnnlab.utils.system import count_available_cores

T = TypeVar("T")

MAX_VMAP_SIZE_PER_DEVICE = 64
MIN_SAVE_INTERVAL_SECONDS = 2.0
# Large states take long to save, so the interval grows to keep the average write rate at most this.
MAX_SAVED_BYTES_PER_SECOND = 5e6


class BatchPlan(NamedTuple):
    """The number of runs under one `vmap`, and the number of such batches that fit in memory concurrently."""

    vmap_size: int
    max_concurrent_batches: int


def plan_run_batches(run: Run, run_count: int) -> BatchPlan:
    """Divide `run_count` runs that share the compilation of `run` into batches for the local devices."""
    max_runs_per_device = memory.compute_max_concurrent_runs(run)
    device_count = jax.local_device_count()
    if get_platform() == "cpu" and device_count == 1:
        # On a CPU, `vmap` is slower than training the runs one after another.
        return BatchPlan(vmap_size=1, max_concurrent_batches=max_runs_per_device)
    max_vmap_size = device_count * min(max_runs_per_device, MAX_VMAP_SIZE_PER_DEVICE)
    batch_count = math.ceil(run_count / max_vmap_size)
    vmap_size = math.ceil(run_count / batch_count)
    if vmap_size > device_count:
        vmap_size = math.ceil(vmap_size / device_count) * device_count
    return BatchPlan(vmap_size, max_concurrent_batches=1)


class Executor(Protocol):
    """Trains batches of jobs asynchronously. An executor reads and writes no files."""

    def choose_vmap_size(self, run: Run, run_count: int) -> int:
        """Return the batch size for `run_count` runs like `run`; raise `InputError` if one exceeds memory."""

    def get_max_pending_batches(self) -> int:
        """Return the number of batches to keep submitted at once."""

    def precompile_run(self, run: Run, vmap_size: int) -> None:
        """Start compiling for `run` in the background, if this executor supports precompilation."""

    def submit_jobs(self, jobs: Sequence[TrainingJob], vmap_size: int) -> Future[list[RunCheckpoint]]:
        """Train `jobs` for one save interval, and return a future of their checkpoints."""

    def interrupt(self) -> None:
        """Cancel the submitted jobs or make them return early."""


class LocalExecutor(Executor):
    """An executor with one thread per core. Compiled code releases the GIL, and threads share compilations."""

    def __init__(self) -> None:
        """Create the thread pool."""
        core_count = count_available_cores()
        self._thread_pool = ThreadPoolExecutor(core_count)
        self._interrupted = threading.Event()
        # One batch is queued, so that no core idles while a checkpoint is saved.
        self._max_pending_batches = core_count + 1

    def choose_vmap_size(self, run: Run, run_count: int) -> int:
        """Return the batch size, and limit concurrency to the memory capacity."""
        plan = plan_run_batches(run, run_count)
        self._max_pending_batches = min(self._max_pending_batches, plan.max_concurrent_batches)
        return plan.vmap_size

    def get_max_pending_batches(self) -> int:
        """Return the limit that the core count and the largest run impose."""
        return self._max_pending_batches

    def precompile_run(self, run: Run, vmap_size: int) -> None:
        """Compile the trainer's functions in parallel. Errors are ignored, as training raises them again."""
        for compile_function in get_trainer(run, vmap_size).get_compile_functions():
            self._submit_with_jax_config(compile_function)

    def submit_jobs(self, jobs: Sequence[TrainingJob], vmap_size: int) -> Future[list[RunCheckpoint]]:
        """Train `jobs` on a pool thread."""
        state_bytes = sum(array.nbytes for job in jobs for array in job.checkpoint.state.values())
        max_seconds = max(MIN_SAVE_INTERVAL_SECONDS, state_bytes / MAX_SAVED_BYTES_PER_SECOND)
        return self._submit_with_jax_config(
            lambda: train_jobs(jobs, max_seconds, vmap_size, self._interrupted.is_set)
        )

    def interrupt(self) -> None:
        """Cancel the queued jobs, and make the running ones return after their current compiled call."""
        self._interrupted.set()
        self._thread_pool.shutdown(wait=False, cancel_futures=True)

    def _submit_with_jax_config(self, function: Callable[[], T]) -> Future[T]:
        """Propagate the caller's JAX configuration, which is thread-local when set by a `with` block."""
        enable_x64 = jax.enable_x64.value
        matmul_precision = jax.default_matmul_precision.value

        def call_with_config() -> T:
            with jax.enable_x64(enable_x64), jax.default_matmul_precision(matmul_precision):
                return function()

        return self._thread_pool.submit(call_with_config)
