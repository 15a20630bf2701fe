import pandas as pd
import pytest

import rnnlab as rl
from rnnlab import diagnostics


def test_plot_and_summary_use_only_the_selected_rows(comparison_table):
    selected_rows = comparison_table.query("model == 'srn' and window == 20")
    assert set(rl.plot(selected_rows).data["model"]) == {"srn"}
    assert set(rl.summary(selected_rows)["model"]) == {"srn"}
    assert list(rl.plot(selected_rows, "sensitivity").data["value"]) == [0.01, 0.1]


@pytest.mark.parametrize(
    ("make_subject", "view", "expected_message"),
    [
        (lambda table: table, "horizon", "'horizon' requires the results of `horizon`"),
        (lambda table: table, "seed", "Did you mean 'seeds'"),
        (lambda table: table.head(0), None, "must have at least one row"),
        (lambda table: table.drop(columns="window"), None, "columns model, window"),
        (
            lambda table: table.replace({"model": {"gru": "renamed"}}),
            None,
            "model or window column has been modified",
        ),
        (lambda table: table, "predictions", "'predictions' requires a trained model"),
        (lambda table: {"a": table, "b": table}, "sensitivity", "one experiment, got a dict of 2"),
        (lambda table: pd.DataFrame(table.to_dict()), None, r"has no attrs\['folder'\]"),
        (lambda table: "no/such/directory", None, "is not an experiment directory"),
        (lambda table: {"a": table, "b": 1}, None, "got DataFrame, int"),
        (lambda table: {}, None, "got an empty dict"),
    ],
)
def test_plot_rejects_invalid_experiment_subjects(comparison_table, make_subject, view, expected_message):
    with pytest.raises(rl.InputError, match=expected_message):
        rl.plot(make_subject(comparison_table), view)


def test_plot_rejects_invalid_diagnostic_subjects(linear_probe):
    with pytest.raises(rl.InputError, match="has no data to plot: the model has no gates"):
        rl.plot(diagnostics.gates(linear_probe))
    with pytest.raises(rl.InputError, match="Did you mean 'parts'"):
        rl.plot(diagnostics.flow(linear_probe), "part")
    with pytest.raises(rl.InputError, match="got Probe"):
        rl.plot(linear_probe)
