"""Tests of prediction on new data, for each codec."""

import numpy as np
import pandas as pd
import pytest

import rnnlab as rl
from rnnlab.inference import batching
from rnnlab.inference.prediction import predict_table
from rnnlab.tasks.datasets.registry import restore_task
from tests.inference.helpers import build_linear_model, build_untrained_model

RNG = np.random.default_rng(0)
RAGGED_INPUTS = [RNG.normal(3, 2, (length, 1)) for length in [2, 40, 3, 1, 3, 2, 38, 2]]


def test_predict_preserves_order_and_state_across_buckets_and_windows(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WINDOW_LENGTH", 7)
    task = rl.tasks.arrays((RAGGED_INPUTS, [100 * sequence for sequence in RAGGED_INPUTS]))
    table = predict_table(*build_linear_model(task, sum_weights=1), RAGGED_INPUTS)

    mean = task.encoding["inputs"]["mean"][0]
    expected_values = np.concatenate(
        [100 * (np.cumsum(sequence - mean) + mean) for sequence in RAGGED_INPUTS]
    )
    np.testing.assert_allclose(table.predicted, expected_values, atol=1e-2)
    expected_indices = []
    for sequence_index, sequence in enumerate(RAGGED_INPUTS):
        expected_indices += [[sequence_index, time_index] for time_index in range(len(sequence))]
    assert table[["sequence", "step"]].values.tolist() == expected_indices


def test_predict_decodes_class_labels_with_probabilities():
    task = rl.tasks.arrays((np.array([list("xyy"), list("xxy")] * 3), ["more y", "more x"] * 3))
    model = build_linear_model(task, sum_weights=np.eye(2))
    table = predict_table(*model, {"inputs": np.array([list("yyy"), list("xyy")]), "lengths": [3, 1]})
    assert table.predicted.tolist() == ["more y", "more x"]
    np.testing.assert_allclose(table.probability, 1 / (1 + np.exp([-3, -1])), rtol=1e-6)
    with pytest.raises(rl.InputError, match="contains 'z', which is not in the model's vocabulary"):
        predict_table(*model, np.array([list("xyz")]))


def test_bidirectional_prediction_is_independent_of_other_rows():
    task = rl.tasks.arrays((RAGGED_INPUTS, np.arange(8.0)))
    model = build_untrained_model(rl.bidirectional(rl.cells.srn(3)), task)
    batched_predictions = predict_table(*model, RAGGED_INPUTS[2:4]).predicted
    unbatched_predictions = predict_table(*model, RAGGED_INPUTS[3:4]).predicted
    assert batched_predictions[1] == pytest.approx(unbatched_predictions[0], rel=1e-5)


def test_predict_series_selects_columns_by_name_and_forecasts_one_step(tmp_path):
    task = rl.tasks.series({"y": RNG.normal(size=50), "x": RNG.normal(size=50)}, "y")
    model = build_linear_model(task, input_weights=np.array([[0], [0], [1], [0]]))  # Repeats the last change.
    path = tmp_path / "new.csv"
    path.write_text(
        "x;extra;date;y\n1;0;2024-01-04;17,5\n1;0;2024-01-03;\n1;0;2024-01-02;12\n1;0;2024-01-01;10\n"
    )
    table = predict_table(*model, path)
    assert table.time.tolist() == ["2024-01-02", "2024-01-03", "2024-01-04", "next"]
    np.testing.assert_allclose(table.actual, [12, np.nan, 17.5, np.nan])
    np.testing.assert_allclose(table.predicted, [10, 14, 12, 23], rtol=1e-6)
    with pytest.raises(rl.InputError, match="Unknown column 'x'"):
        predict_table(*model, pd.DataFrame({"y": [1.0, 2.0]}))


def test_vrnn_prediction_is_independent_of_its_target():
    original_values = RNG.normal(size=30)
    shifted_values = np.r_[original_values[:20], original_values[20:] + 1]
    model = build_untrained_model(rl.cells.vrnn(16), rl.tasks.series(original_values, mixture=1))
    original_predictions = predict_table(*model, original_values).predicted.to_numpy()
    shifted_predictions = predict_table(*model, shifted_values).predicted.to_numpy()
    # Prediction 19 is for value 20, the first that differs.
    assert (original_predictions[:20] == shifted_predictions[:20]).all()
    original_change = original_predictions[20] - original_values[20]
    shifted_change = shifted_predictions[20] - shifted_values[20]
    assert abs(original_change - shifted_change) > 1e-6


def test_predict_text_returns_actual_and_predicted_tokens(tmp_path):
    (tmp_path / "new.txt").write_text("abb")
    task = restore_task({"kind": "text", "unit": "character", "symbols": ["a", "b"]})
    table = predict_table(*build_linear_model(task, input_weights=1 - np.eye(2)), tmp_path / "new.txt")
    assert table.actual.dropna().tolist() == ["b", "b"]
    assert table.predicted.tolist() == ["b", "a", "a"]


def test_predict_music_returns_actual_and_predicted_frames():
    # The model repeats the previous frame.
    model = build_linear_model(restore_task({"kind": "music"}), input_weights=2 * np.eye(88), bias=-1)
    table = predict_table(*model, [[[60, 64], [62]], [[70]]])
    assert table.actual.tolist() == ["60 64", "62", "70"]
    assert table.predicted.tolist() == ["", "60 64", ""]


def test_predict_images_applies_training_preprocessing():
    images = np.array([np.full((4, 4), 10), np.full((4, 4), 200)] * 2, np.uint8)
    labels = [7, 9] * 2
    task = rl.tasks.images((images, labels, images, labels), length=5, permuted=True)
    model = build_linear_model(task, sum_weights=np.array([[0, 1]]), bias=np.array([1, 0]))
    table = predict_table(*model, images[:2])
    assert table.predicted.tolist() == [7, 9]
    np.testing.assert_allclose(table.probability, 1 / (1 + np.exp([-0.8, -3])), rtol=1e-6)


def test_predict_synthetic_task_passes_inputs_through():
    model = build_linear_model(rl.tasks.adding(), sum_weights=np.array([[1], [0]]))
    assert predict_table(*model, np.ones((2, 5, 2))).predicted.tolist() == [5, 5]
    with pytest.raises(rl.InputError, match="must have 2 numeric features, as in the training data; got 3"):
        predict_table(*model, np.ones((2, 5, 3)))
