"""The experiment report, on directories of synthetic results."""

import math

import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.storage.manifest import GradientReach
from rnnlab.sweeps.horizon import HorizonSearch
from rnnlab.sweeps.planning import plan_sweep
from tests.reporting.synthetic_results import render_report, write_synthetic_runs

MARKUP_LABEL = "<b>$x$</b>"


def compute_grid_loss(run):
    """Return a loss that only gru with orthogonal initialization solves, at length 20. The rate 10 diverges."""
    if run.config.lr == 10:
        return math.inf
    is_orthogonal_gru = run.model_spec.name == "gru" and run.model_spec.options["init"] == "orthogonal"
    factor = 0.5 if is_orthogonal_gru and run.labels.length == 20 else 2
    return run.config.lr * factor


def test_report_of_grid_over_lengths_and_two_settings(tmp_path):
    settings = {
        "model": {MARKUP_LABEL: "gru", "srn": "srn"},
        "task": "adding",
        "length": [20, 40],
        "seeds": 2,
        "lr": [0.01, 0.1, 10],
        "init": ["uniform", "orthogonal"],
    }
    html = render_report(write_synthetic_runs(tmp_path, plan_sweep(None, settings), compute_grid_loss))

    assert MARKUP_LABEL not in html
    assert "&lt;b&gt;$x$&lt;/b&gt;: the longest length that more than half of the seeds solve is 20." in html
    assert "length 20: the loss is lowest at lr 0.01 and init orthogonal" in html
    assert "srn: 8 of 24 runs diverged" in html
    solved_counts = pd.read_csv(tmp_path / "success.csv").set_index(["model", "length"])["solved"]
    assert solved_counts.to_dict() == {
        (MARKUP_LABEL, 20): 2,
        (MARKUP_LABEL, 40): 0,
        ("srn", 20): 0,
        ("srn", 40): 0,
    }
    sensitivity = pd.read_csv(tmp_path / "sensitivity.csv")
    gru_rows = sensitivity.query("setting == 'lr' and condition == 'length 20' and model != 'srn'")
    assert list(gru_rows["valid_loss"]) == pytest.approx([0.005, 0.05, math.inf])


@pytest.fixture
def random_search():
    return plan_sweep(None, {"lr": {"log_uniform": [1e-3, 1]}, "clip": {"uniform": [1, 2]}, "trials": 14})


def test_report_of_random_search_names_the_best_trial(tmp_path, random_search):
    html = render_report(write_synthetic_runs(tmp_path, random_search, lambda run: run.config.lr))
    best_learning_rate = min(run.config.lr for run in random_search.runs)
    assert f"lowest at lr {best_learning_rate:.4g} " in html


def test_report_is_written_when_every_run_diverged(tmp_path, random_search):
    html = render_report(write_synthetic_runs(tmp_path, random_search, lambda run: math.inf))
    assert "14 of 14 runs diverged" in html


def test_report_requires_a_finished_run(tmp_path):
    results = write_synthetic_runs(tmp_path, plan_sweep(None, {"lr": [0.1, 0.2]}), compute_loss=None, runs=[])
    with pytest.raises(rl.InputError, match="has finished yet"):
        render_report(results)


def test_report_of_horizon_search_distinguishes_bounds(tmp_path):
    horizons = {"srn": 0, "lstm": 16, "gru": 32}
    search = HorizonSearch({"model": list(horizons), "length": 16, "lr": 0.1, "seeds": 1}, 32)
    points = []
    for point in search.search_space.iterate_grid_points():
        points += [point | {"length": 16}, point | {"length": 32}]
    results = write_synthetic_runs(
        tmp_path,
        search,
        lambda run: 0.001 if run.labels.length <= horizons[run.model_spec.name] else 1.0,
        runs=search.resolve_runs(points),
        gradient_reach=dict.fromkeys(horizons, GradientReach(13, is_lower_bound=False)),
    )

    html = render_report(results)
    assert "srn: horizon &lt; 16, reach 13" in html
    assert "lstm: horizon 16, reach 13" in html
    assert "gru: horizon ≥ 32, reach 13" in html
    assert list(rl.plot(tmp_path).data["horizon"]) == [0, 16, 32]  # The default view is `horizon`.


def test_report_notes_identical_models(tmp_path):
    experiment = plan_sweep(None, {"model": ["lstm", "lstm:chrono=20"], "length": 20})
    html = render_report(write_synthetic_runs(tmp_path, experiment, lambda run: 1.0))
    assert "Where lstm has no row, it is identical to lstm:chrono=20.0" in html
