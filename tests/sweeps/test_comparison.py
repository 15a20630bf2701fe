"""Widening the learning-rate grid, and grouping the runs of a comparison."""

import pandas as pd

import rnnlab as rl
from tests.sweeps.helpers import COMPARISON_SETTINGS


def compare_learning_rates(output_directory, **overrides):
    """Return the learning rates that were trained, and the best one."""
    summary = rl.compare(["gru"], out=output_directory, seeds=2, **COMPARISON_SETTINGS | overrides)
    table = pd.read_csv(summary.attrs["folder"] + "/results.csv")
    return sorted(set(table["lr"])), summary["lr"][0]


def test_grid_widens_toward_best_rate_up_to_the_limit(tmp_path):
    expected = ([1e-6, 1e-5, 1e-4, 1e-3], 1e-3)
    assert compare_learning_rates(tmp_path, lr=[1e-6, 1e-5]) == expected
    # Repeating the command must not widen the grid further.
    assert compare_learning_rates(tmp_path, lr=[1e-6, 1e-5]) == expected


def test_grid_does_not_widen_when_best_rate_is_interior(tmp_path):
    assert compare_learning_rates(tmp_path, lr=[1e-6, 0.03, 1e3], widen=5) == ([1e-6, 0.03, 1e3], 0.03)


def test_runs_of_earlier_widening_are_marked_superseded(tmp_path):
    settings = COMPARISON_SETTINGS | {"out": tmp_path, "lr": [1e-5, 1e-4]}
    assert rl.compare(["gru"], seeds=1, **settings)["lr"][0] == 0.01
    summary = rl.compare(["gru"], seeds=2, widen=1, **settings)
    assert summary["lr"][0] == 0.001
    assert summary["runs"][0] == 2
    assert list(pd.read_csv(tmp_path / "results.csv").query("superseded")["lr"]) == [0.01]


def test_unnamed_model_objects_get_distinct_labels(tmp_path):
    models = [rl.cells.srn(2), rl.cells.srn(3)]
    settings = {name: value for name, value in COMPARISON_SETTINGS.items() if name != "hidden"}
    summary = rl.compare(models, out=tmp_path, lr=0.01, seeds=1, **settings)
    assert summary[["model", "params"]].to_numpy().tolist() == [["own", 13], ["own 2", 22]]


def test_prefixed_option_column_groups_runs_across_data_paths(tmp_path):
    for filename in ("a", "b"):
        (tmp_path / filename).write_text("to be or not to be " * 100)
    settings = COMPARISON_SETTINGS | {"task": "text", "unit": ["character", "word"], "lr": 0.01}
    rl.compare(["gru"], data=tmp_path / "a", seeds=1, out=tmp_path / "out", **settings)
    summary = rl.compare(["gru"], data=tmp_path / "b", seeds=2, out=tmp_path / "out", **settings)
    assert sorted(zip(summary["task_unit"], summary["runs"], strict=True)) == [("character", 2), ("word", 2)]


def test_setting_named_in_by_is_a_condition_and_is_not_tuned(tmp_path):
    settings = COMPARISON_SETTINGS | {
        "clip": [1e-12, 1],
        "lr": [1e-6, 0.03],
        "seeds": 1,
        "widen": 0,
        "out": tmp_path,
    }
    assert rl.compare(["gru"], **settings)[["clip", "lr"]].to_numpy().tolist() == [[1, 0.03]]
    assert sorted(rl.compare(["gru"], by="clip", **settings)["clip"]) == [1e-12, 1]
