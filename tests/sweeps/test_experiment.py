"""Resolving a search space to runs."""

import jax
import jax.numpy as jnp
import optax
import pytest

import rnnlab as rl
from rnnlab.sweeps.planning import plan_single_run, plan_sweep
from tests.small_configs import SMALL_RUN
from tests.sweeps.helpers import plan_from_toml, run_small_sweep


def test_traced_settings_share_one_compilation(tmp_path):
    text = "seeds = 4\nlr = [0.1, 0.01]\nclip = [0, 1]\nforget_bias = [0, 1, 2, 5]"
    estimate = plan_from_toml(tmp_path, text).estimate_resources()
    assert estimate.run_count == 64
    assert estimate.compilation_count == 1


def test_option_applies_only_to_models_that_accept_it(tmp_path):
    experiment = plan_from_toml(tmp_path, 'model = ["srn", "lstm"]\npeepholes = [true, false]')
    assert [run.model_spec.options.get("peepholes") for run in experiment.runs] == [None, True, False]


def test_only_integer_settings_are_sampled_as_integers():
    settings = {"hidden": {"uniform": [2, 4]}, "forget_bias": {"uniform": [2, 4]}, "trials": 20}
    runs = plan_sweep(None, settings).runs
    assert {run.model_spec.options["hidden"] for run in runs} == {2, 3, 4}
    assert len({run.model_spec.options["forget_bias"] for run in runs}) > 15


def test_single_run_experiment_uses_train_command_and_rejects_grids():
    experiment = plan_single_run(SMALL_RUN)
    assert experiment.build_manifest().command == "train"
    assert experiment.get_default_directory().name.startswith("train-adding-")
    with pytest.raises(rl.InputError, match="train takes one run, but these settings describe 2 runs"):
        plan_single_run(SMALL_RUN | {"seeds": 2})


def test_extended_grid_trains_only_new_points(tmp_path):
    initial_table, _ = run_small_sweep(tmp_path, lr=[0.01], seeds=2)
    _, evaluations = run_small_sweep(tmp_path, lr=[0.01], seeds=2)
    assert evaluations == []
    extended_table, evaluations = run_small_sweep(tmp_path, lr=[0.01, 0.02], seeds=2, steps=[20, 40])
    assert len(extended_table) == 8
    assert {run_id for run_id, _ in evaluations} == set(extended_table["run"]) - set(initial_table["run"])
    assert sorted(extended_table["steps"]) == 4 * [20] + 4 * [40]


def test_sweep_accepts_python_objects(tmp_path):
    def sample_batch(key, batch_size):
        xs = jax.random.normal(key, (3, batch_size, 1))
        return rl.Batch(xs, 2 * xs[0])

    def accumulate_input(params, state, x):
        state = state + params * x
        return state, state

    task = rl.Task(sample_batch, rl.heads.regression(), baseline=4.0)
    cell = rl.Cell(
        lambda key, input_size: jnp.ones(1),
        lambda params, batch_size: jnp.zeros((batch_size, 1)),
        accumulate_input,
    )
    settings = {"task": task, "optimizer": optax.sgd, "lr": 0.02, "steps": 400, "batch": 256, "clip": 0}
    table = rl.sweep(out=tmp_path, model={"=sum": cell}, probe=False, engine="scan", **settings)
    # Regressing twice the first input on the sum of three inputs leaves 2/3 of its variance.
    assert table["test_loss"][0] == pytest.approx(4 * 2 / 3, rel=0.05)
    assert table["solved"].isna().all()
    assert table["params"][0] == 3
    assert (tmp_path / "results.csv").read_text().splitlines()[1].startswith("'=sum,")
    with pytest.raises(rl.InputError, match="pass it again as task="):
        rl.load(tmp_path)
    assert rl.load(tmp_path, model=cell, task=task).result["test_loss"] == table["test_loss"][0]
