"""The stopping criteria of a run: divergence, success, `patience` and the maximum number of updates."""

import math

from rnnlab.tasks import Score, Task
from rnnlab.training.history import History
from rnnlab.training.result import RunResult, RunStatus, StopReason
from rnnlab.training.run import Run

REQUIRED_SOLVED_COUNT = 2  # consecutive solved evaluations, because a single one can be sampling noise
# A run that stops just above the success threshold on the small validation split often fails it on the test
# split. The last score must therefore also pass with its loss and its error rate increased by these amounts.
RELATIVE_LOSS_MARGIN = 0.25
ERROR_RATE_FACTOR = 3
DIVERGENCE_FACTOR = 1e4  # a validation loss this many times the reference loss has diverged, even if finite


def find_stop_reason(run: Run, history: History) -> StopReason | None:
    """Return the `StopReason` of `run` after the last evaluation of the nonempty `history`, or None to continue."""
    config = run.config
    last_index = len(history) - 1
    if _has_diverged(run.task, history):
        return StopReason.DIVERGED
    if config.stop_early and history.last_update_count % config.eval_every == 0:
        if _is_solved_with_margin(run.task, history, last_index):
            return StopReason.SOLVED
        if config.patience and last_index - history.best_index >= config.patience:
            return StopReason.NO_IMPROVEMENT
    if history.last_update_count >= config.steps:
        return StopReason.MAX_STEPS
    return None


def matches_solved_criterion(run: Run, history: History, result: RunResult | None) -> bool:
    """Return whether `run.task.solved` reproduces every stored `solved` flag and every stopping decision.

    `Task.solved` is plain Python, so unlike the rest of a custom task it has no jaxpr to fingerprint.
    """
    for record in history.records:
        if bool(run.task.is_solved(record.valid_score)) != record.valid_solved:
            return False
    if run.config.stop_early and not _matches_stop_decisions(run, history, result):
        return False
    return result is None or _matches_test_results(run, result)


def _has_diverged(task: Task, history: History) -> bool:
    if len(history) == 1:
        return False
    initial_loss = history.records[0].valid_score.loss
    last_loss = history.records[-1].valid_score.loss
    reference_loss = max(1, abs(task.baseline), abs(initial_loss))
    return not math.isfinite(last_loss) or last_loss > DIVERGENCE_FACTOR * reference_loss


def _is_solved_with_margin(task: Task, history: History, index: int) -> bool:
    """Return whether the evaluations up to and including `index` justify stopping as solved."""
    first_index = index + 1 - REQUIRED_SOLVED_COUNT
    if first_index < 0:
        return False
    if not all(record.valid_solved for record in history.records[first_index : index + 1]):
        return False
    score = history.records[index].valid_score
    degraded_score = Score(
        loss=score.loss + RELATIVE_LOSS_MARGIN * abs(score.loss),
        accuracy=1 - ERROR_RATE_FACTOR * (1 - score.accuracy),
    )
    return bool(task.is_solved(degraded_score))


def _matches_stop_decisions(run: Run, history: History, result: RunResult | None) -> bool:
    solved_stop_flags = [False] * (len(history) - 1)
    # Without a result the last decision is unknown: the process may have been killed just as the run stopped.
    if result is not None and result.status == RunStatus.DONE:
        solved_stop_flags.append(result.reason == StopReason.SOLVED)
    for index, expected_flag in enumerate(solved_stop_flags):
        is_regular = history.records[index].step % run.config.eval_every == 0
        if is_regular and _is_solved_with_margin(run.task, history, index) != expected_flag:
            return False
    return True


def _matches_test_results(run: Run, result: RunResult) -> bool:
    if result.test_score is not None and run.task.is_solved(result.test_score) != result.solved:
        return False
    for length, length_result in result.length_results.items():
        task = run.other_lengths.get(length)
        if task is not None and task.is_solved(length_result.score) != length_result.solved:
            return False
    return True
