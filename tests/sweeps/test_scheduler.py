"""Runs are isolated from each other's settings, divergence and errors."""

import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.storage import ExperimentDirectory
from rnnlab.sweeps.results import ExperimentResults
from tests.small_configs import CUSTOM_CELL_SOURCE, SMALL_RUN
from tests.sweeps.helpers import assert_equal_results, run_small_sweep


def test_run_result_is_independent_of_other_runs(tmp_path):
    table, evaluations = run_small_sweep(tmp_path / "grid", lr=[1e30, 0.01], seeds=4)
    assert list(table["status"]) == 4 * ["done"] + 4 * ["diverged"]
    single_run, _ = run_small_sweep(tmp_path / "single", lr=0.01, seed=2)
    assert_equal_results(single_run, table.iloc[[2]].reset_index(drop=True))
    assert [step for run_id, step in evaluations if run_id == single_run["run"][0]] == [0, 10, 20, 30, 40]
    saved_table = pd.read_csv(tmp_path / "grid" / "results.csv")
    assert list(saved_table["test_loss"][:4]) == pytest.approx(list(table["test_loss"][:4]), rel=1e-14)


def test_failed_run_is_recorded_and_retried_in_the_same_directory(tmp_path):
    source_path = tmp_path / "custom.py"
    models = ["gru", f"{source_path}:broken"]
    source_path.write_text(CUSTOM_CELL_SOURCE)
    table, _ = run_small_sweep(tmp_path / "out", model=models)
    assert list(table["status"]) == ["done", "failed"]
    assert table["reason"][1].startswith("KeyError: 'lost' (custom.py, line")
    source_path.write_text(CUSTOM_CELL_SOURCE + "\nbroken = leaky\n")
    table, _ = run_small_sweep(tmp_path / "out", model=models)
    assert list(table["status"]) == ["done", "done"]


def test_returned_table_equals_table_read_from_disk(tmp_path):
    def clear_settings(event):
        event["settings"].clear()

    settings = SMALL_RUN | {"lr": [1e30, 0.01], "test_lengths": [6]}
    table = rl.sweep(out=tmp_path, callback=clear_settings, **settings)
    saved_results = ExperimentResults.from_directory(ExperimentDirectory(tmp_path))
    pd.testing.assert_frame_equal(table, saved_results.runs, check_exact=True)
