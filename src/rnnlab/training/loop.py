"""The host loop around the compiled functions: update, evaluate, track the best parameters, stop and test."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from rnnlab.tasks import Score
from rnnlab.training.checkpoint import RunCheckpoint, flatten_named_arrays, unflatten_named_arrays
from rnnlab.training.early_stopping import find_stop_reason
from rnnlab.training.evaluation import RunWeights
from rnnlab.training.history import EvaluationRecord, History
from rnnlab.training.result import (
    EXPLODING_LOSS_REASON,
    NON_FINITE_REASON,
    LengthResult,
    RunResult,
    RunStatus,
    StopReason,
)
from rnnlab.training.run import Run
from rnnlab.training.train_step import TrainState
from rnnlab.training.trainer import Trainer, get_trainer

TARGET_CALL_SECONDS = 1.0  # compiled code cannot be interrupted, so each call is limited to about this long


@dataclass
class TrainingJob:
    """A run and the checkpoint from which it resumes.

    Attributes:
        run: The resolved run.
        checkpoint: The state to resume from. An empty checkpoint selects a new initialization.
        pause_update_count: Return without a result after the first evaluation at or beyond this update count.
        stop_reason: If set, end the run at its current update for this reason.
    """

    run: Run
    checkpoint: RunCheckpoint
    pause_update_count: float = math.inf
    stop_reason: StopReason | None = None

    @property
    def is_paused(self) -> bool:
        """Whether the job has reached `pause_update_count` and has no request to stop."""
        return (
            self.stop_reason is None and self.checkpoint.history.last_update_count >= self.pause_update_count
        )


class _ActiveJob:
    """A job with its `TrainState`. It modifies a copy of the job's checkpoint."""

    def __init__(self, job: TrainingJob, state: TrainState) -> None:
        history = History(list(job.checkpoint.history.records))
        self.checkpoint = replace(job.checkpoint, history=history, result=None)
        self._job = replace(job, checkpoint=self.checkpoint)
        self.run = job.run
        self.state = state
        self.hyperparameters = jax.device_put(job.run.hyperparameters)
        self._discard_irregular_evaluation()

    @property
    def step(self) -> int:
        return int(self.state.step)

    @property
    def next_evaluation_update(self) -> int:
        history = self.checkpoint.history
        if not history:
            return 0
        interval = self.run.config.eval_every
        return min((history.last_update_count // interval + 1) * interval, self.run.config.steps)

    @property
    def stop_reason(self) -> StopReason | None:
        if self.state.diverged:
            return StopReason.DIVERGED
        if not self.checkpoint.history:
            return None
        reason = find_stop_reason(self.run, self.checkpoint.history)
        return self._job.stop_reason if reason is None else reason

    @property
    def is_running(self) -> bool:
        return self.stop_reason is None and not self._job.is_paused

    def record_evaluation(self, score: Score, flow: np.ndarray | None) -> None:
        """Append an evaluation to the history, and keep the parameters if it has the best validation score."""
        sums = jax.device_get(self.state.metric_sums)
        update_count = float(sums.update_count) if sums.update_count else math.nan
        record = EvaluationRecord(
            step=self.step,
            train_loss=float(sums.loss) / update_count,
            clipped_fraction=float(sums.clipped_count) / update_count,
            gradient_norms={name: float(total) / update_count for name, total in sums.gradient_norms.items()},
            valid_score=score,
            valid_solved=bool(self.run.task.is_solved(score)),
            flow=flow,
        )
        history = self.checkpoint.history
        history.records.append(record)
        if self.step % self.run.config.eval_every == 0:
            self.state = replace(self.state, metric_sums=jax.tree.map(np.zeros_like, sums))
        else:
            self.checkpoint.previous_best_params = self.checkpoint.best_params
        if history.best_index == len(history) - 1:
            self.checkpoint.best_params = flatten_named_arrays(self.state.params)

    def _discard_irregular_evaluation(self) -> None:
        """Undo the final evaluation of a shorter run, which a run with the present `steps` would not have."""
        history = self.checkpoint.history
        config = self.run.config
        if (
            history
            and history.last_update_count % config.eval_every != 0
            and history.last_update_count < config.steps
        ):
            history.records.pop()
            self.checkpoint.best_params = self.checkpoint.previous_best_params
            self.checkpoint.previous_best_params = {}


def train_jobs(
    jobs: Sequence[TrainingJob],
    max_seconds: float,
    vmap_size: int = 1,
    is_interrupted: Callable[[], bool] = lambda: False,
) -> list[RunCheckpoint]:
    """Train `jobs`, which must share a compilation key. Suspending and resuming does not change the results.

    Args:
        jobs: The jobs, whose checkpoints are left unchanged.
        max_seconds: Return after the first compiled call that ends later than this.
        vmap_size: The number of runs under one `vmap`. With 1, the jobs are computed sequentially.
        is_interrupted: Polled after each compiled call. True requests an early return.

    Returns:
        The new checkpoint of each job, with a result if the run has ended.
    """
    trainer = get_trainer(jobs[0].run, vmap_size)
    trainer.compile_executables()
    start_time = time.perf_counter()
    active_jobs = _activate_jobs(trainer, jobs)
    while True:
        running_jobs = [job for job in active_jobs if job.is_running]
        if not running_jobs:
            break
        _advance_jobs(trainer, running_jobs)
        _evaluate_jobs(trainer, [job for job in running_jobs if job.step == job.next_evaluation_update])
        if is_interrupted() or time.perf_counter() - start_time > max_seconds:
            break
    _finish_jobs(trainer, active_jobs)
    for job in active_jobs:
        job.checkpoint.state = flatten_named_arrays(job.state)
        job.checkpoint.seconds += (time.perf_counter() - start_time) / len(active_jobs)
        job.checkpoint.metadata = trainer.metadata
    return [job.checkpoint for job in active_jobs]


def _activate_jobs(trainer: Trainer, jobs: Sequence[TrainingJob]) -> list[_ActiveJob]:
    """Restore the state of each job that has one, and initialize the others in one call."""
    new_hyperparameters = [job.run.hyperparameters for job in jobs if not job.checkpoint.state]
    initial_states = iter(trainer.init_states(new_hyperparameters) if new_hyperparameters else ())
    active_jobs = []
    for job in jobs:
        if job.checkpoint.state:
            state = unflatten_named_arrays(job.checkpoint.state, trainer.abstract_state)
        else:
            state = next(initial_states)
        active_jobs.append(_ActiveJob(job, state))
    return active_jobs


def _advance_jobs(trainer: Trainer, jobs: Sequence[_ActiveJob]) -> None:
    """Update each job towards its next evaluation, in one call of about `TARGET_CALL_SECONDS` at most."""
    max_update_count = 1
    if trainer.seconds_per_update is not None:
        max_update_count = max(int(TARGET_CALL_SECONDS / trainer.seconds_per_update), 1)
    update_counts = [min(job.next_evaluation_update - job.step, max_update_count) for job in jobs]
    if not any(update_counts):
        return
    start_time = time.perf_counter()
    states = trainer.advance_states(
        [job.hyperparameters for job in jobs],
        [job.state for job in jobs],
        [job.step + count for job, count in zip(jobs, update_counts, strict=True)],
    )
    for job, state in zip(jobs, jax.block_until_ready(states), strict=True):
        # The loop reads these two scalars repeatedly, so they are copied to the host once.
        job.state = replace(state, step=np.asarray(state.step), diverged=np.asarray(state.diverged))
    trainer.seconds_per_update = (time.perf_counter() - start_time) / max(update_counts)


def _evaluate_jobs(trainer: Trainer, jobs: Sequence[_ActiveJob]) -> None:
    if not jobs:
        return
    weights_by_run = [RunWeights(job.hyperparameters, job.state.params) for job in jobs]
    scores = trainer.evaluator.compute_scores(weights_by_run, trainer.run.task, "valid")
    flows = (
        trainer.evaluator.compute_flows(weights_by_run) if trainer.run.config.probe else [None] * len(jobs)
    )
    for job, score, flow in zip(jobs, scores, flows, strict=True):
        job.record_evaluation(score, flow)
        if flow is not None:
            job.checkpoint.lags = trainer.evaluator.lags


def _finish_jobs(trainer: Trainer, jobs: Sequence[_ActiveJob]) -> None:
    """Set the result of each job that has a reason to stop."""
    completed_jobs = []
    for job in jobs:
        if job.stop_reason == StopReason.DIVERGED:
            job.checkpoint.result = _make_diverged_result(job)
        elif job.stop_reason is not None:
            completed_jobs.append(job)
    if completed_jobs:
        _test_jobs(trainer, completed_jobs)


def _make_diverged_result(job: _ActiveJob) -> RunResult:
    records = job.checkpoint.history.records
    is_finite = not job.state.diverged and math.isfinite(records[-1].valid_score.loss)
    return RunResult(
        status=RunStatus.DIVERGED,
        reason=EXPLODING_LOSS_REASON if is_finite else NON_FINITE_REASON,
        update_count=job.step,
        solved=None if job.run.task.solved is None else False,
    )


def _test_jobs(trainer: Trainer, jobs: Sequence[_ActiveJob]) -> None:
    """Score each job's best parameters on the test split, which is read nowhere else, and set its result."""
    weights_by_run = []
    for job in jobs:
        best_params = unflatten_named_arrays(job.checkpoint.best_params, trainer.abstract_state.params)
        weights_by_run.append(RunWeights(job.hyperparameters, best_params))
    test_scores = trainer.evaluator.compute_scores(weights_by_run, trainer.run.task, "test")
    length_results_by_run: list[dict[int, LengthResult]] = [{} for _ in jobs]
    for length, task in jobs[0].run.other_lengths.items():
        scores = trainer.evaluator.compute_scores(weights_by_run, task, "test")
        for length_results, score in zip(length_results_by_run, scores, strict=True):
            length_results[length] = LengthResult(score, task.is_solved(score))

    for job, test_score, length_results in zip(jobs, test_scores, length_results_by_run, strict=True):
        history = job.checkpoint.history
        best_record = history.records[history.best_index]
        job.checkpoint.result = RunResult(
            status=RunStatus.DONE,
            reason=str(job.stop_reason),
            update_count=job.step,
            solved=job.run.task.is_solved(test_score),
            valid_loss=best_record.valid_score.loss,
            best_step=best_record.step,
            solved_at=history.first_solved_update,
            test_score=test_score,
            length_results=length_results,
        )
