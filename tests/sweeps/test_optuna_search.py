"""Pruning in an Optuna search, and replaying the search from saved runs."""

from tests.sweeps.helpers import assert_equal_results, run_small_sweep


def test_optuna_search_prunes_runs_and_replays_from_directory(tmp_path):
    settings = {"search": "optuna", "lr": {"log_uniform": [1e-6, 0.3]}, "steps": 160}
    run_small_sweep(tmp_path, trials=8, **settings)
    table, evaluations = run_small_sweep(tmp_path, trials=16, **settings)
    assert len(table) == 16
    assert len({run_id for run_id, _ in evaluations}) == 8

    pruned_runs = table[table["reason"] == "pruned"]
    completed_runs = table[table["reason"] != "pruned"]
    assert not pruned_runs.empty
    assert set(pruned_runs["steps"]) <= {20, 40, 80}
    assert pruned_runs["valid_loss"].min() > completed_runs["valid_loss"].min()

    replayed_table, evaluations = run_small_sweep(tmp_path, trials=16, **settings)
    assert evaluations == []
    assert_equal_results(replayed_table, table)
