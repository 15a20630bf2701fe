"""Experiment directories with synthetic results, whose correct summaries are known."""

import math
from dataclasses import replace

import numpy as np

from rnnlab.api.experiments import write_results
from rnnlab.reporting.filenames import EXPERIMENT_REPORT_FILENAMES
from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.run_record import create_record
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.tasks import Score
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.history import EvaluationRecord, History
from rnnlab.training.result import RunMetadata, RunResult, RunStatus, StopReason

UPDATE_COUNT = 50
INITIAL_LOSS = 0.2
SUCCESS_THRESHOLD = 0.01


def write_synthetic_runs(path, experiment, compute_loss, runs=None, gradient_reach=None):
    """Save each run with the final loss `compute_loss(run)`, and return the results. Infinity means divergence."""
    directory = ExperimentDirectory(path)
    manifest = replace(experiment.build_manifest(), gradient_reach=gradient_reach)
    with directory.lock_for_writing(manifest, experiment.get_origins(), EXPERIMENT_REPORT_FILENAMES):
        for run in experiment.runs if runs is None else runs:
            checkpoint = make_checkpoint(compute_loss(run), run.labels.length)
            directory.save_run(run, checkpoint, create_record(run, checkpoint, run.id))
    return ExperimentResults.from_directory(directory)


def render_report(results):
    """Write results.csv and the report as `rnnlab report` does, and return the HTML."""
    write_results(results.directory)
    return (results.directory.path / "report.html").read_text(encoding="utf-8")


def make_checkpoint(loss, sequence_length):
    lags = np.arange(1, sequence_length + 1)
    evaluations = [
        make_evaluation(0, train_loss=math.nan, valid_loss=INITIAL_LOSS, flow=-0.25 * lags),
        make_evaluation(UPDATE_COUNT, train_loss=loss, valid_loss=loss, flow=-0.01 * lags),
    ]
    return RunCheckpoint(
        state={"step": np.asarray(UPDATE_COUNT)},
        history=History(evaluations),
        lags=lags,
        metadata=RunMetadata(param_count=1, device_kind="cpu", engine_names="scan"),
        result=make_result(loss),
    )


def make_evaluation(step, train_loss, valid_loss, flow):
    return EvaluationRecord(
        step=step,
        train_loss=train_loss,
        clipped_fraction=0.0,
        gradient_norms={"cell": 1.0},
        valid_score=Score(valid_loss, math.nan),
        valid_solved=valid_loss < SUCCESS_THRESHOLD,
        flow=flow,
    )


def make_result(loss):
    if math.isinf(loss):
        return RunResult(RunStatus.DIVERGED, "the loss is not finite", UPDATE_COUNT, solved=False)
    is_solved = loss < SUCCESS_THRESHOLD
    return RunResult(
        RunStatus.DONE,
        StopReason.MAX_STEPS,
        UPDATE_COUNT,
        solved=is_solved,
        valid_loss=loss,
        best_step=UPDATE_COUNT,
        solved_at=UPDATE_COUNT if is_solved else None,
        test_score=Score(loss, math.nan),
    )
