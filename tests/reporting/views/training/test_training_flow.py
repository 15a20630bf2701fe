import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.views.training.training_flow import build_training_flow_section

LAGS = np.arange(1, 51)
HISTORY = {
    "step": np.array([0, 10, 40]),
    "train_loss": np.array([np.nan, 1, 0.1]),
    "valid_loss": np.array([2, 1, 0.1]),
    "clipped": np.array([np.nan, 1, 0]),
    "grad_norm/cell": np.array([np.nan, 3, 0]),
    "lags": LAGS,
    "flow": np.array([-0.4 * LAGS, np.where(LAGS <= 20, 0, -np.inf), -7 - 0.01 * LAGS]),
}


def test_training_flow_reports_reach_and_clipping():
    section = build_training_flow_section(LabeledResults.from_mapping({"lstm": HISTORY}))
    assert section.summary_lines == [
        "lstm: the reach was lag 8 before training and lag 50 after 40 updates; "
        "it first equaled the maximum lag at update 40; 25% of the updates were clipped."
    ]
    reach_line = section.figure.axes[0].lines[0]
    assert_array_equal(reach_line.get_ydata(), [8, 20, 50])
    data = pd.DataFrame(section.data).set_index(["step", "lag"])
    assert data.loc[(40, 50), ["log10_median", "valid_loss"]].tolist() == [-7.5, 0.1]


def test_training_flow_accepts_diverged_untrained_and_unprobed_runs():
    histories = {
        "diverged": HISTORY | {name: np.nan * HISTORY[name] for name in ("flow", "valid_loss", "train_loss")},
        "untrained": {name: values[:1] for name, values in HISTORY.items()} | {"lags": LAGS},
        "unprobed": {name: values for name, values in HISTORY.items() if name not in ("flow", "lags")},
    }
    section = build_training_flow_section(LabeledResults.from_mapping(histories))
    assert "undefined after 40 updates" in section.summary_lines[0]
    assert section.summary_lines[2] == "unprobed: 25% of the updates were clipped."
    assert section.figure._repr_png_().startswith(b"\x89PNG")
