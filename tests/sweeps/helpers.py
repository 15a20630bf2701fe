"""Helpers shared by the sweep tests."""

import pandas as pd

import rnnlab as rl
from rnnlab.sweeps.planning import plan_sweep
from tests.small_configs import SMALL_RUN

COMPARISON_SETTINGS = {name: value for name, value in SMALL_RUN.items() if name != "model"}


def run_small_sweep(output_directory, **overrides):
    """Return the results table, and the run id and step of every evaluation that was computed."""
    evaluations = []

    def record_evaluation(event):
        evaluations.append((event["run"], event["step"]))

    table = rl.sweep(out=output_directory, callback=record_evaluation, **SMALL_RUN | overrides)
    return table, evaluations


def assert_equal_results(actual, expected):
    pd.testing.assert_frame_equal(
        actual.drop(columns="seconds"), expected.drop(columns="seconds"), check_exact=True
    )


def plan_from_toml(directory, text):
    path = directory / "sweep.toml"
    path.write_text(text, encoding="utf-8")
    return plan_sweep(path, {})
