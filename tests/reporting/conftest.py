"""Read-only subjects that several reporting tests share."""

import math

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.sweeps.planning import plan_sweep
from tests.diagnostics.oracle import LINEAR_CELL, make_linear_params
from tests.reporting.synthetic_results import UPDATE_COUNT, write_synthetic_runs

COMPARED_MODELS = ["gru", "srn"]
COMPARISON_SETTINGS = {
    "task": "adding",
    "length": 20,
    "window": [2, 20],
    "by": "window",
    "lr": [0.01, 0.1],
    "seeds": 3,
    "steps": UPDATE_COUNT,
}


def compute_comparison_loss(run):
    """Return a loss for which the learning rate 0.01 is best, and seed 2 of srn diverges."""
    is_srn = run.model_spec.name == "srn"
    if is_srn and run.config.seed == 2:
        return math.inf
    model_factor = 3 if is_srn else 1
    return run.config.lr * (1 + run.config.seed) * model_factor / run.config.window


@pytest.fixture(scope="session")
def comparison_table(tmp_path_factory):
    """The table that `compare` returns for a directory in which every run has already finished."""
    directory = tmp_path_factory.mktemp("comparison")
    experiment = plan_sweep(None, {"model": COMPARED_MODELS, **COMPARISON_SETTINGS})
    write_synthetic_runs(directory, experiment, compute_comparison_loss)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(
            "rnnlab.reporting.experiment_report.write_experiment_report", lambda results: None
        )
        return rl.compare(COMPARED_MODELS, **COMPARISON_SETTINGS, widen=0, out=directory)


@pytest.fixture(scope="session")
def forget_bias_results(tmp_path_factory):
    """Nine conditions: eight forget biases of gru, and srn, which has none. The learning rate 1000 diverges."""
    settings = {
        "model": ["srn", "gru"],
        "length": 10,
        "forget_bias": list(range(8)),
        "by": "forget_bias",
        "lr": [0.01, 1000],
    }
    return write_synthetic_runs(
        tmp_path_factory.mktemp("forget_bias"),
        plan_sweep(None, settings),
        lambda run: math.inf if run.config.lr > 1 else 0.5,
    )


@pytest.fixture(scope="session")
def diverged_cases(forget_bias_results):
    """Two cases, a and b, that consist of the same diverged run."""
    runs = forget_bias_results.attach_provenance(forget_bias_results.runs.copy())
    diverged_runs = runs.query("model == 'srn' and lr > 1")
    return {"a": diverged_runs, "b": diverged_runs}


@pytest.fixture(scope="session")
def linear_probe():
    """A probe of 20 time steps of a scalar linear cell with the recurrent weight 0.1."""
    return rl.diagnostics.probe(LINEAR_CELL, make_linear_params(0.1), np.ones((20, 1, 1)))
