"""Tests of the traces that the `predictions` view plots."""

import numpy as np
import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.inference.prediction_trace import compute_prediction_trace
from tests.inference.helpers import build_linear_model, wrap_as_trained

SERIES_TABLE = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=31), "sales": np.arange(31.0)})


def test_series_trace_covers_test_split_of_unmodified_file(tmp_path):
    path = tmp_path / "sales.csv"
    SERIES_TABLE.to_csv(path, index=False)
    trained = wrap_as_trained(build_linear_model(rl.tasks.series(path)), "series", path)

    trace = compute_prediction_trace(trained)
    assert trace.value_name == "sales"
    assert trace.actual.tolist() == [28, 29, 30]
    assert trace.predicted.tolist() == [27, 28, 29]
    assert trace.time.tolist() == ["2024-01-29", "2024-01-30", "2024-01-31"]
    assert compute_prediction_trace(trained, max_series_length=2).step.tolist() == [29, 30]

    SERIES_TABLE[:-1].to_csv(path, index=False)
    with pytest.raises(
        rl.InputError, match=r"fingerprint of data=.* differs from that of the run's training data"
    ):
        compute_prediction_trace(trained)


def test_waveform_trace_is_complete_and_in_original_units():
    task = rl.tasks.waveform(8)
    trained = wrap_as_trained(build_linear_model(task), "waveform:length=8")
    trace = compute_prediction_trace(trained, max_series_length=2)
    assert trace.step.tolist() == list(range(8))
    assert trace.actual.std() == pytest.approx(task.encoding["scale"], rel=1e-5)
    np.testing.assert_allclose(trace.predicted, task.encoding["mean"])


def test_trace_rejects_other_tasks_and_in_memory_series():
    for task_name, task, message in [
        ("adding", rl.tasks.adding(), "requires a model of a series or a waveform"),
        ("series", rl.tasks.series(SERIES_TABLE), "requires a series from a data file"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            compute_prediction_trace(wrap_as_trained(build_linear_model(task), task_name))
