"""The executor for a Dask cluster.

A worker receives a run's code, data and checkpoint, and returns a checkpoint; only the client accesses files.
A job is a pure function, so Dask can safely repeat the jobs of a worker that dies.
"""

import contextlib
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import cloudpickle
import distributed

from rnnlab.sweeps.executors import Executor, plan_run_batches
from rnnlab.tasks import Task
from rnnlab.training import Run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.loop import TrainingJob, train_jobs
from rnnlab.utils.errors import InputError, is_user_source_file

SAVE_INTERVAL_SECONDS = 20.0
CONNECTION_TIMEOUT_SECONDS = 10
# More batches are submitted than there are threads, because an adaptive cluster scales up on a backlog.
PENDING_BATCHES_PER_THREAD = 2
MIN_ASSUMED_THREAD_COUNT = 4


class _RunTasks(NamedTuple):
    """The fields of a run that hold its data, which are uploaded once and shared between jobs."""

    task: Task
    other_lengths: Mapping[int, Task]


class ClusterExecutor(Executor):
    """An executor that submits jobs to Dask workers."""

    def __init__(self, client: distributed.Client) -> None:
        """Create an executor that submits to the workers of `client`."""
        self._client = client
        self._dask_executor = client.get_executor(pure=False)
        self._uploaded_tasks: dict[tuple[Task, ...], distributed.Future] = {}

    def choose_vmap_size(self, run: Run, run_count: int) -> int:
        """Return the batch size that a worker chooses for its fraction of the runs."""
        tasks = self._upload_tasks(run)
        worker_count = max(len(self._client.nthreads()), 1)
        runs_per_worker = math.ceil(run_count / worker_count)
        pickled_run = cloudpickle.dumps(_detach_tasks(run))
        return self._dask_executor.submit(
            _choose_worker_vmap_size, tasks, pickled_run, runs_per_worker
        ).result()

    def get_max_pending_batches(self) -> int:
        """Return a multiple of the cluster's current thread count."""
        thread_count = sum(self._client.nthreads().values())
        return PENDING_BATCHES_PER_THREAD * max(thread_count, MIN_ASSUMED_THREAD_COUNT)

    def precompile_run(self, run: Run, vmap_size: int) -> None:
        """Do nothing, because each worker compiles on first use."""

    def submit_jobs(self, jobs: Sequence[TrainingJob], vmap_size: int) -> Future[list[RunCheckpoint]]:
        """Train `jobs` on one worker."""
        tasks = self._upload_tasks(jobs[0].run)
        pickled_jobs = cloudpickle.dumps([replace(job, run=_detach_tasks(job.run)) for job in jobs])
        return self._dask_executor.submit(_train_on_worker, tasks, pickled_jobs, vmap_size)

    def interrupt(self) -> None:
        """Cancel the submitted jobs."""
        self._dask_executor.shutdown(wait=False)

    def _upload_tasks(self, run: Run) -> distributed.Future:
        cache_key = (run.task, *run.other_lengths.values())
        if cache_key not in self._uploaded_tasks:
            pickled_tasks = cloudpickle.dumps(_RunTasks(run.task, run.other_lengths))
            self._uploaded_tasks[cache_key] = self._client.submit(
                cloudpickle.loads, pickled_tasks, pure=False
            )
        return self._uploaded_tasks[cache_key]


@contextlib.contextmanager
def connect_to_cluster(scheduler: str | distributed.Client) -> Iterator[ClusterExecutor]:
    """Yield an executor for a Dask scheduler's address or for an existing client, which stays open."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_pickle_user_modules_by_value())
        if isinstance(scheduler, distributed.Client):
            client = scheduler
        else:
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot connect to a Dask scheduler at {scheduler}: {error}") from None
        yield ClusterExecutor(client)


@contextlib.contextmanager
def _pickle_user_modules_by_value() -> Iterator[None]:
    """Include the code of the user's modules in pickles, because workers cannot import those modules."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            # Reading `__dict__` avoids triggering a lazy module's `__getattr__`.
            attributes = getattr(module, "__dict__", {})
            is_user_module = is_user_source_file(attributes.get("__file__") or "")
            if is_user_module and name == attributes["__name__"] and name not in registered_names:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _detach_tasks(run: Run) -> Run:
    return replace(run, task=None, other_lengths={})  # type: ignore[arg-type]


def _attach_tasks(run: Run, tasks: _RunTasks) -> Run:
    return replace(run, task=tasks.task, other_lengths=tasks.other_lengths)


def _choose_worker_vmap_size(tasks: _RunTasks, pickled_run: bytes, run_count: int) -> int:
    run = _attach_tasks(cloudpickle.loads(pickled_run), tasks)
    return plan_run_batches(run, run_count).vmap_size


def _train_on_worker(tasks: _RunTasks, pickled_jobs: bytes, vmap_size: int) -> list[RunCheckpoint]:
    jobs = [replace(job, run=_attach_tasks(job.run, tasks)) for job in cloudpickle.loads(pickled_jobs)]
    return train_jobs(jobs, SAVE_INTERVAL_SECONDS, vmap_size)
