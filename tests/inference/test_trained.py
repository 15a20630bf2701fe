"""Tests of the class `Trained`."""

from dataclasses import replace

import numpy as np
import pytest

import rnnlab as rl
from tests.inference.helpers import build_linear_model, wrap_as_trained

SERIES_VALUES = np.sin(np.arange(40))


@pytest.mark.parametrize(
    ("result", "expected_fields"),
    [
        ({"status": "done", "valid_loss": 0.123456}, "status='done', valid_loss=0.1235"),
        (None, "status='running', valid_loss=None"),
    ],
)
def test_repr_shows_model_task_status_loss_and_directory(result, expected_fields):
    trained = wrap_as_trained(build_linear_model(rl.tasks.adding()), "adding", result=result)
    assert repr(trained) == f"Trained(model='linear', task='adding', {expected_fields}, folder='0123')"


def test_diverged_run_rejects_predict_and_generate():
    model = build_linear_model(rl.tasks.series(SERIES_VALUES))
    trained = wrap_as_trained(model, "series", result={"status": "diverged"})
    with pytest.raises(rl.InputError, match="diverged.*lr below 0.01"):
        trained.predict(SERIES_VALUES)
    with pytest.raises(rl.InputError, match="diverged"):
        trained.generate()


def test_task_with_data_accepts_only_training_data():
    trained = wrap_as_trained(build_linear_model(rl.tasks.series(SERIES_VALUES)), "series")
    assert trained.task_with_data(SERIES_VALUES, length=5).infer_batch_shapes(3).inputs.shape == (5, 3, 2)
    with pytest.raises(
        rl.InputError, match=r"fingerprint of data=.* differs from that of the run's training data"
    ):
        trained.task_with_data(2 * SERIES_VALUES)


def test_input_paths_lists_data_file_and_run_files(tmp_path):
    (tmp_path / "run.json").touch()
    data_path = tmp_path.parent / "data.csv"
    trained = wrap_as_trained(build_linear_model(rl.tasks.series(SERIES_VALUES)), "series", data_path)
    assert replace(trained, folder=tmp_path).input_paths == [data_path, tmp_path / "run.json"]
