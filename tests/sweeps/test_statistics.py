"""Statistics over seeds, checked against SciPy, and the ranking of settings."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from rnnlab.storage.results_table import COLUMN_DTYPES
from rnnlab.sweeps.statistics import (
    compute_censored_median,
    compute_wilson_interval,
    select_best_settings,
    summarize_runs,
)

DEFAULT_ROW = {
    **dict.fromkeys(["initialisation", "baseline", "unit", "bits_per", "task", "run", "model"], ""),
    "status": "done",
    "steps": 100,
    "max_steps": 100,
    "length": 1,
    "valid_loss": 1,
    "test_loss": 1,
    "solved": False,
}


@given(st.integers(0, 40), st.integers(0, 40))
def test_wilson_interval_matches_scipy(success_count, failure_count):
    trial_count = success_count + failure_count + 1
    expected = stats.binomtest(success_count, trial_count).proportion_ci(method="wilson")
    assert compute_wilson_interval(success_count, trial_count) == pytest.approx(tuple(expected), abs=1e-12)


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=12))
def test_censored_median_matches_scipy_survival_function(events):
    times, is_observed = map(np.array, zip(*events, strict=True))
    survival = stats.ecdf(stats.CensoredData.right_censored(times, ~is_observed)).sf
    expected = min(survival.quantiles[survival.probabilities <= 0.5 + 1e-9], default=math.inf)
    assert compute_censored_median(times, is_observed) == expected


def select_best_row(*rows):
    table = pd.DataFrame([DEFAULT_ROW | row for row in rows])
    table = table.reindex(columns=list(dict.fromkeys([*table, *COLUMN_DTYPES]))).astype(COLUMN_DTYPES)
    return select_best_settings(summarize_runs(table, ["model", "lr"]), ["model"]).iloc[0]


def test_selection_ignores_test_data():
    best_row = select_best_row(
        {"lr": 1, "valid_loss": 0.5, "test_loss": 0.0, "solved": True}, {"lr": 2, "valid_loss": 0.4}
    )
    assert (best_row["lr"], best_row["test_loss"], best_row["solved"]) == (2, 1, 0)


def test_selection_ranks_by_solved_fraction_then_updates_then_loss():
    partly_solved_runs = [{"lr": 1, "solved_at": 10, "valid_loss": 0}, {"lr": 1}]
    slow_runs = [{"lr": 2, "solved_at": 90, "valid_loss": 0.1}] * 2
    fast_runs = [{"lr": 3, "solved_at": 80}] * 2
    assert select_best_row(*partly_solved_runs, *slow_runs)["lr"] == 2
    assert select_best_row(*partly_solved_runs, *slow_runs, *fast_runs)["lr"] == 3


def test_summary_penalizes_diverged_runs_and_excludes_failed_runs():
    solved_run = {"lr": 1, "solved_at": 10, "solved": True}
    diverged_run = {"lr": 1, "status": "diverged", "steps": 1, "valid_loss": None, "test_loss": None}
    failed_run = {"lr": 1, "status": "failed"}
    row = select_best_row(solved_run, diverged_run, diverged_run, failed_run)
    assert (row["solved"], row["runs"]) == (1, 3)
    assert row["updates_to_solve"] == math.inf
    assert row["test_loss"] == math.inf
