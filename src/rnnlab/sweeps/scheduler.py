"""The scheduler, which submits runs to an executor and saves their checkpoints from the calling thread."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import NamedTuple, TypedDict

import numpy as np

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_evaluations
from rnnlab.storage.json_documents import JsonObject
from rnnlab.storage.run_record import RunRecord, create_record, refresh_record
from rnnlab.sweeps.executors import Executor
from rnnlab.sweeps.resumption import is_run_complete, load_resume_checkpoint, validate_solved_criterion
from rnnlab.training import Run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.history import History
from rnnlab.training.loop import TrainingJob
from rnnlab.training.result import RunResult, StopReason
from rnnlab.utils.errors import InputError, format_exception

MAX_PRECOMPILED_PROGRAMS = 4
# The timeout for collecting the checkpoints of running jobs after an interrupt.
INTERRUPT_TIMEOUT_SECONDS = 5

_RunningBatches = dict[Future[list[RunCheckpoint]], list[TrainingJob]]


class MetricsEvent(TypedDict):
    """The argument of a `callback`: one evaluation of the run whose id is `run`."""

    run: str
    settings: JsonObject
    step: int
    metrics: dict[str, float]


MetricsCallback = Callable[[MetricsEvent], None]


class ValidationCurve(NamedTuple):
    """The update count and the validation loss of each evaluation of a run."""

    steps: np.ndarray
    losses: np.ndarray

    @classmethod
    def from_history(cls, history: History) -> "ValidationCurve":
        """Extract the curve, which takes far less memory than `history`."""
        steps = np.array([evaluation.step for evaluation in history.records])
        losses = np.array([evaluation.valid_score.loss for evaluation in history.records])
        return cls(steps, losses)


class ProgressReporter:
    """A receiver of progress updates, measured in runs. The methods of this base class are no-ops."""

    def add_expected_runs(self, run_count: int) -> None:
        """Increase the total by `run_count` runs."""

    def add_completed_runs(self, run_count: float) -> None:
        """Increase the completed work by `run_count` runs, which may be a fraction."""


class RunScheduler:
    """Trains runs in slices of a few seconds, and saves each slice to a locked experiment directory."""

    def __init__(
        self,
        directory: ExperimentDirectory,
        executor: Executor,
        callback: MetricsCallback | None = None,
        progress_reporter: ProgressReporter | None = None,
    ) -> None:
        """Create a scheduler that calls `callback` once for each new evaluation."""
        self.directory = directory
        self._executor = executor
        self._callback = callback
        self._progress_reporter = progress_reporter or ProgressReporter()
        self._vmap_sizes: dict[str, int] = {}  # By compilation key. The other dicts are by run id.
        self._origin_ids: dict[str, str] = {}
        self._reported_fractions: dict[str, float] = {}
        self._validation_curves: dict[str, ValidationCurve] = {}

    def choose_vmap_sizes(self, runs: Sequence[Run]) -> None:
        """Fix the batch size of each compilation, and raise `InputError` if a run does not fit in memory."""
        for compilation_key, group in _group_by_compilation(runs).items():
            if compilation_key not in self._vmap_sizes:
                self._vmap_sizes[compilation_key] = self._executor.choose_vmap_size(group[0], len(group))

    def train_runs(
        self,
        runs: Sequence[Run],
        origin_ids: Mapping[str, str] | None = None,
        pause_fraction: float = math.inf,
        stop_reason: StopReason | None = None,
    ) -> None:
        """Train those of `runs` that are not complete. A run that raises is recorded as failed.

        Args:
            runs: The runs, which may include duplicates.
            origin_ids: For each derived run, the id of the requested run or study that it came from.
            pause_fraction: Pause each run at its first evaluation at or after this fraction of its `steps`.
            stop_reason: If set, finish each run at its current update with this reason.
        """
        self._origin_ids |= origin_ids or {}
        runs_by_id = {run.id: run for run in runs}
        self.directory.mark_runs_current(runs_by_id.keys())
        pending_runs = [run for run in runs_by_id.values() if not self._reuse_saved_result(run)]
        for run in pending_runs:
            if run.failure:
                self._record_failure(run, run.failure)

        pending_batches = self._prepare_batches([run for run in pending_runs if not run.failure])
        running_batches: _RunningBatches = {}
        try:
            while pending_batches or running_batches:
                while pending_batches and len(running_batches) < self._executor.get_max_pending_batches():
                    jobs = [
                        self._create_job(run, pause_fraction, stop_reason)
                        for run in pending_batches.popleft()
                    ]
                    self._submit_unfinished_jobs(jobs, running_batches)
                for future in wait(running_batches, return_when=FIRST_COMPLETED).done:
                    jobs = self._save_batch(future, running_batches.pop(future))
                    self._submit_unfinished_jobs(jobs, running_batches)
        except KeyboardInterrupt:
            self._interrupt_and_save(running_batches)
            raise

    def get_validation_curve(self, run: Run) -> ValidationCurve:
        """Return the validation curve of a saved run. Only a run that an earlier command trained is read."""
        if run.id not in self._validation_curves:
            history = read_evaluations(self.directory.get_run_directory(run.id))
            self._validation_curves[run.id] = ValidationCurve.from_history(history)
        return self._validation_curves[run.id]

    def _reuse_saved_result(self, run: Run) -> bool:
        """Return whether `run` is already complete, and if so update the labels in its record."""
        record = self.directory.find_record(run.id)
        saved_result = record.parse_result() if record else None
        validate_solved_criterion(self.directory, run, saved_result)
        if record is None or not is_run_complete(run, saved_result):
            return False
        refreshed_record = refresh_record(record, run)
        if refreshed_record != record:
            self.directory.write_record(run.id, refreshed_record)
        return True

    def _prepare_batches(self, runs: Sequence[Run]) -> deque[list[Run]]:
        """Start the first compilations, announce `runs` to the progress reporter, and split them into batches."""
        self.choose_vmap_sizes(runs)
        groups = _group_by_compilation(runs)
        for compilation_key in list(groups)[:MAX_PRECOMPILED_PROGRAMS]:
            self._executor.precompile_run(groups[compilation_key][0], self._vmap_sizes[compilation_key])

        new_run_ids = [run.id for run in runs if run.id not in self._reported_fractions]
        self._progress_reporter.add_expected_runs(len(new_run_ids))
        self._reported_fractions |= dict.fromkeys(new_run_ids, 0.0)

        batches: deque[list[Run]] = deque()
        for compilation_key, group in groups.items():
            vmap_size = self._vmap_sizes[compilation_key]
            batches.extend(group[start : start + vmap_size] for start in range(0, len(group), vmap_size))
        return batches

    def _create_job(self, run: Run, pause_fraction: float, stop_reason: StopReason | None) -> TrainingJob:
        checkpoint = load_resume_checkpoint(self.directory, run)
        return TrainingJob(run, checkpoint, pause_fraction * run.config.steps, stop_reason)

    def _submit_unfinished_jobs(self, jobs: Sequence[TrainingJob], running_batches: _RunningBatches) -> None:
        unfinished_jobs = [job for job in jobs if job.checkpoint.result is None and not job.is_paused]
        if unfinished_jobs:
            vmap_size = self._vmap_sizes[unfinished_jobs[0].run.compilation_key]
            running_batches[self._executor.submit_jobs(unfinished_jobs, vmap_size)] = unfinished_jobs

    def _interrupt_and_save(self, running_batches: _RunningBatches) -> None:
        self._executor.interrupt()
        futures = [future for future in running_batches if not future.cancelled()]
        for future in wait(futures, INTERRUPT_TIMEOUT_SECONDS).done:
            if not future.cancelled() and future.exception() is None:
                self._save_batch(future, running_batches[future])

    def _save_batch(self, future: Future[list[RunCheckpoint]], jobs: list[TrainingJob]) -> list[TrainingJob]:
        """Save the checkpoints of a completed future, and return the updated jobs, or none if it raised."""
        try:
            checkpoints = future.result()
        except CancelledError:
            raise InputError(
                f"The connection to the Dask scheduler was lost during run {jobs[0].run.id}. "
                f"Rerun the command to resume from {self.directory.path}."
            ) from None
        except Exception as error:
            for job in jobs:
                self._record_failure(job.run, format_exception(error))
            return []
        for job, checkpoint in zip(jobs, checkpoints, strict=True):
            run = job.run
            last_reported_update = job.checkpoint.history.last_update_count
            record = self._create_record(run, checkpoint)
            self.directory.save_run(run, checkpoint, record)
            job.checkpoint = checkpoint
            self._validation_curves[run.id] = ValidationCurve.from_history(checkpoint.history)
            self._report_progress(
                run, 1 if checkpoint.result is not None else checkpoint.step / run.config.steps
            )
            self._report_metrics(record, checkpoint, last_reported_update)
        return jobs

    def _create_record(self, run: Run, checkpoint: RunCheckpoint) -> RunRecord:
        return create_record(run, checkpoint, self._origin_ids.get(run.id, run.id))

    def _record_failure(self, run: Run, reason: str) -> None:
        checkpoint = RunCheckpoint(result=RunResult.from_failure(reason))
        self.directory.write_record(run.id, self._create_record(run, checkpoint))
        if run.id in self._reported_fractions:
            self._report_progress(run, 1)

    def _report_progress(self, run: Run, completed_fraction: float) -> None:
        self._progress_reporter.add_completed_runs(completed_fraction - self._reported_fractions[run.id])
        self._reported_fractions[run.id] = completed_fraction

    def _report_metrics(
        self, record: RunRecord, checkpoint: RunCheckpoint, last_reported_update: int
    ) -> None:
        if self._callback is None:
            return
        # The directory keeps `record` in memory, so the callback gets a copy that it may modify.
        settings = dict(record.settings)
        for evaluation in checkpoint.history.records:
            if evaluation.step > last_reported_update:
                metrics = evaluation.to_metrics()
                self._callback(
                    MetricsEvent(run=record.run_id, settings=settings, step=evaluation.step, metrics=metrics)
                )


def _group_by_compilation(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group runs by compilation key, omitting those whose model failed to build."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        if not run.failure:
            groups.setdefault(run.compilation_key, []).append(run)
    return groups
