"""Tests of the label and number encoders."""

import json

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.tasks.datasets.encoders import (
    BinaryEncoder,
    LabelEncoder,
    StandardScaler,
    make_encoded_zeros,
    parse_encoder,
)

LABELS = np.array([30, -1, 30, 7])
BINARY_ROWS = np.array([[1, 1], [0, 1]])
REAL_ROWS = np.array([[1.0, 5.0], [5.0, 5.0]])


@pytest.mark.parametrize(
    ("encoder", "values", "expected_json", "expected_values"),
    [
        (LabelEncoder.fit(LABELS, "classes"), LABELS, {"labels": [-1, 7, 30]}, [2, 0, 2, 1]),
        (BinaryEncoder(2), BINARY_ROWS, {"flags": 2}, BINARY_ROWS),
        (StandardScaler.fit(REAL_ROWS), REAL_ROWS, {"mean": [3, 5], "scale": [2, 1]}, [[-1, 0], [1, 0]]),
    ],
    ids=["label", "binary", "standard"],
)
def test_encoder_round_trips_values_and_json(encoder, values, expected_json, expected_values):
    assert encoder.to_json() == expected_json
    assert parse_encoder(json.loads(json.dumps(encoder.to_json()))) == encoder

    encoded_values = encoder.encode(values, "targets")
    np.testing.assert_array_equal(encoded_values, expected_values)
    np.testing.assert_array_equal(encoder.decode(encoded_values), values)
    zeros = make_encoded_zeros(encoder, (len(values),))
    assert (zeros.shape, zeros.dtype) == (encoded_values.shape, encoded_values.dtype)


@pytest.mark.parametrize(
    ("encoder", "values", "message"),
    [
        (LabelEncoder((1, 2)), np.array([3]), "contains 3, which is not in the model's vocabulary"),
        (LabelEncoder((1, 2)), np.array(["1"]), "single tokens such as 1"),
        (BinaryEncoder(2), np.ones((1, 3)), "2 numeric features, as in the training data; got 3"),
        (
            StandardScaler((0.0,), (1.0,)),
            np.array(["a"]),
            "1 numeric features, as in the training data; got 1 of dtype <U1",
        ),
    ],
)
def test_encoder_rejects_incompatible_values(encoder, values, message):
    with pytest.raises(rl.InputError, match=message):
        encoder.encode(values, "inputs")
