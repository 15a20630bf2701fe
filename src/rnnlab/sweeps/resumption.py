"""Completion checks and checkpoint loading for the resumption of saved runs."""

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_checkpoint, read_evaluations
from rnnlab.training import Run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.early_stopping import matches_solved_criterion
from rnnlab.training.result import RunResult, RunStatus, StopReason
from rnnlab.utils.errors import InputError


def is_run_complete(run: Run, saved_result: RunResult | None) -> bool:
    """Return whether `saved_result` covers the `steps` and `test_lengths` of `run`."""
    if saved_result is None or saved_result.status is RunStatus.FAILED:
        return False
    if saved_result.update_count > run.config.steps:
        return False  # `load_resume_checkpoint` reports this error.
    if saved_result.reason == StopReason.MAX_STEPS and saved_result.update_count < run.config.steps:
        return False
    if saved_result.status is RunStatus.DONE:
        return run.other_lengths.keys() <= saved_result.length_results.keys()
    return True


def validate_solved_criterion(
    directory: ExperimentDirectory, run: Run, saved_result: RunResult | None
) -> None:
    """Raise `InputError` if a custom task's `solved`, which no run id covers, contradicts the saved run."""
    if run.task_spec.is_builtin or not directory.has_checkpoint(run.id):
        return
    history = read_evaluations(directory.get_run_directory(run.id))
    if history and not matches_solved_criterion(run, history, saved_result):
        raise InputError(
            f"Cannot resume run {run.id} in {directory.path}: Task.solved of {run.labels.task!r} disagrees with "
            "the saved validation history. Restore the criterion or choose another --out."
        )


def load_resume_checkpoint(directory: ExperimentDirectory, run: Run) -> RunCheckpoint:
    """Read the checkpoint from which `run` resumes, and raise `InputError` if it is already past `steps`."""
    checkpoint = read_checkpoint(directory.get_run_directory(run.id))
    if checkpoint.step > run.config.steps:
        raise InputError(
            f"steps must be at least {checkpoint.step}, the updates that run {run.id} in {directory.path} has "
            f"completed, got {run.config.steps}. Increase steps or choose another --out."
        )
    return checkpoint
