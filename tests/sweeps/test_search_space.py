"""Parsing sweep keys into grids and distributions."""

import numpy as np
import pytest
from scipy import stats

from rnnlab.sweeps.planning import plan_sweep
from rnnlab.sweeps.search_space import SearchSpace
from rnnlab.utils.errors import InputError
from tests.sweeps.helpers import plan_from_toml

RANDOM_SEARCH = {
    "lr": {"log_uniform": [1e-4, 1]},
    "clip": {"uniform": [1, 3]},
    "batch": {"choice": [4, 8]},
    "trials": 9,
}


def test_lists_form_a_grid(tmp_path):
    text = 'task = "adding"\nlength = [50, 100]\nmodel = ["srn", "lstm"]\nhidden = 32\nlr = [1e-3, 1e-2]\nseeds = 4'
    experiment = plan_from_toml(tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    points = {
        (run.labels.length, run.model_spec.name, run.config.lr, run.config.seed) for run in experiment.runs
    }
    assert len(points) == len(experiment.runs) == 32
    assert experiment.estimate_resources().compilation_count == 4


def test_samples_are_independent_and_follow_their_distributions():
    search_space = SearchSpace.parse(RANDOM_SEARCH)
    points = [search_space.sample_point(trial_index) for trial_index in range(400)]
    learning_rates = [point["lr"] for point in points]
    clip_norms = [point["clip"] for point in points]
    assert stats.kstest(learning_rates, stats.loguniform(1e-4, 1).cdf).pvalue > 0.001
    assert stats.kstest(clip_norms, stats.uniform(1, 2).cdf).pvalue > 0.001
    assert abs(np.corrcoef(np.log(learning_rates), clip_norms)[0, 1]) < 0.2
    assert {point["batch"] for point in points} == {4, 8}


def test_added_trials_do_not_change_earlier_trials():
    initial_runs = plan_sweep(None, RANDOM_SEARCH | {"trials": 3}).runs
    extended_runs = plan_sweep(None, RANDOM_SEARCH | {"trials": 5}).runs
    assert [run.id for run in extended_runs[:3]] == [run.id for run in initial_runs]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lenght = 5", "Unknown setting 'lenght'. Did you mean 'length'"),
        ('lr = "fast"', "lr must be a finite number"),
        ("lr = [0.1, [0.2]]", "lr must be a finite number"),
        ("model = 3", "model must be a string"),
        ("data = 3\ntask = 'text'", "data"),
        ("hidden = []", "hidden is an empty list"),
        ("seeds = 0", "seeds must be from 1"),
        ("seeds = 2\nseed = 1", "seed and seeds are mutually exclusive"),
        ("seeds = 1000000000000", "seeds must be from 1 to 50,000"),
        (f"seeds = 9000\nlr = {list(range(9000))}", "81,000,000 runs .9,000 lr × 9,000 seeds"),
        ("lr = {gaussian = [0, 1]}\ntrials = 2", "Unknown distribution for lr"),
        ("lr = {log_uniform = [0, 1]}\ntrials = 2", "0 < low < high"),
        ("lr = {uniform = [0, 1]}", "trials is required because lr"),
        ("dropout = {uniform = [0, 2]}\ntrials = 1", "dropout must be from 0"),
        ("trials = 3", "trials requires a setting with a distribution"),
        ("lr = ", "not valid TOML"),
        ("# comment", "is empty"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_sweep_file_error_names_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        plan_from_toml(tmp_path, text)
