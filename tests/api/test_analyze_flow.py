import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnlab as rl


def test_analyze_flow_returns_results_by_diagnostic_and_label(tmp_path):
    models = {"halving": rl.cells.srn(4, activation="linear", init="orthogonal", gain=0.5)}
    log_lines = []
    analysis = rl.analyze_flow(
        models=models, task="adding", length=12, seeds=1, batch=2, out=tmp_path, log=log_lines.append
    )

    flow = analysis.results["flow"]["halving"]
    assert_allclose(np.diff(flow.log10_median), np.log10(0.5), atol=1e-5)
    assert list(analysis.results) == ["flow", "truncation", "jacobians", "gates", "kernel"]
    assert set(rl.plot(analysis.results["flow"]).data["model"]) == {"halving"}
    assert analysis.report_path == tmp_path / "report.html"
    assert analysis.report_path.is_file()
    assert log_lines[0].startswith("halving (orthogonal × 0.5): vanishing")
    assert log_lines[1].startswith("halving, truncation: ")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"lenght": 5}, "Did you mean 'length'"),
        ({"formats": ["gif"]}, "Unknown formats 'gif'"),
        ({"batch": 0}, "batch must be from 1 to 4,096, got 0"),
        ({"models": []}, "models must contain at least one model"),
        ({"models": {}}, "models must contain at least one model"),
        ({"directory": ["srn", "gru"]}, "directory must be a path, got list"),
        ({"weights": {"weight_ih_l0": np.eye(2)}}, "weights must be a path, got dict"),
        ({"log": True}, "log must be a function"),
    ],
)
def test_analyze_flow_rejects_invalid_arguments(arguments, expected_message, tmp_path):
    with pytest.raises(rl.InputError, match=expected_message):
        rl.analyze_flow(out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()
