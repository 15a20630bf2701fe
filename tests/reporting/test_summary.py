import pytest

import rnnlab as rl
from rnnlab.storage import ExperimentDirectory
from rnnlab.sweeps.results import ExperimentResults
from tests.small_configs import CUSTOM_CELL_SOURCE, SMALL_RUN


def test_summary_of_sweep_table_aggregates_only_the_selected_runs(comparison_table):
    results = ExperimentResults.from_directory(ExperimentDirectory(comparison_table.attrs["folder"]))
    runs = results.attach_provenance(results.runs)
    selected_runs = runs.query("model == 'gru' and window == 2 and lr == 0.1 and seed < 2")
    (row,) = rl.summary(selected_runs).to_dict("records")
    assert row["lr"] == "0.1"
    assert row["solved"] == "0 of 2"
    assert row["test loss"] == "0.07500"


def test_summary_concatenates_cases_and_merges_their_notes(comparison_table):
    cases = {
        "short": comparison_table.query("window == 2"),
        "full": comparison_table.query("window == 20 and model == 'gru'"),
    }
    table = rl.summary(cases)
    assert table[["case", "model", "solved"]].to_numpy().tolist() == [
        ["short", "gru", "1 of 3"],
        ["short", "srn", "0 of 3"],
        ["full", "gru", "3 of 3"],
    ]
    method_note, divergence_note = table.attrs["notes"]
    assert method_note.startswith("Losses are in MSE")
    assert divergence_note.startswith("short: srn: 2 of 6 runs diverged")


def test_summary_of_directory_equals_summary_of_table(comparison_table):
    assert rl.summary(comparison_table.attrs["folder"]).equals(rl.summary(comparison_table))


def test_summary_rejects_table_whose_runs_were_resumed(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    original_runs = rl.sweep(**SMALL_RUN, stop_early=False)
    assert len(rl.summary(original_runs)) == 1
    resumed_runs = rl.sweep(**SMALL_RUN | {"steps": 50}, stop_early=False)
    monkeypatch.chdir(tmp_path.parent)
    summarized_loss = float(rl.summary(resumed_runs)["test loss"][0])
    assert summarized_loss == pytest.approx(resumed_runs["test_loss"][0], rel=1e-3)
    with pytest.raises(rl.InputError, match="resumed or extended since"):
        rl.summary(original_runs)


def test_summary_reports_failed_models_and_untested_lengths(tmp_path, no_figures):
    (tmp_path / "custom.py").write_text(CUSTOM_CELL_SOURCE)
    settings = SMALL_RUN | {"lr": 0.01, "out": tmp_path / "out"}
    del settings["model"]
    rl.compare("gru", seeds=1, test_lengths=[8], **settings)
    models = {"gru": "gru", "broken": f"{tmp_path}/custom.py:broken"}
    table = rl.summary(rl.compare(models, seeds=2, **settings))
    assert list(table["loss at 8"]) == ["–"]
    assert table.attrs["notes"][-1].startswith("broken: 2 of 2 runs failed")
