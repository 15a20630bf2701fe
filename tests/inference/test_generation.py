"""Tests of generation, for each codec."""

from collections import Counter

import numpy as np
import pytest

import rnnlab as rl
from rnnlab.inference.generation import generate_sample
from rnnlab.tasks.datasets.registry import restore_task
from tests.inference.helpers import build_linear_model, build_untrained_model

TEXT_TASK = restore_task({"kind": "text", "unit": "character", "symbols": ["\n", "é", "語"]})
MUSIC_TASK = restore_task({"kind": "music"})
RANDOM_WALK = 500 + np.cumsum(np.random.default_rng(0).normal(size=60))


def test_generate_text_continues_prompt():
    model = build_linear_model(
        TEXT_TASK, input_weights=np.roll(np.eye(3), 1, axis=1)
    )  # Cycles through tokens.
    assert generate_sample(*model, "語e\u0301", steps=4, temperature=0) == "語e\u0301語\né語"
    assert generate_sample(*model, steps=4, temperature=0) == "é語\né"


def test_generate_reads_each_prompt_token_exactly_once():
    # The model predicts the token that it has read least often.
    model = build_linear_model(TEXT_TASK, sum_weights=-np.eye(3), bias=np.array([0, 0.1, 0.2]))
    assert generate_sample(*model, "語語é", steps=4, temperature=0) == "語語é\né\n語"


def test_generate_applies_temperature_and_is_deterministic_in_seed():
    model = build_linear_model(TEXT_TASK, bias=np.log([1, 2, 3]))
    for temperature, weights in ((1, [1, 2, 3]), (0.5, [1, 4, 9])):
        counts = Counter(generate_sample(*model, steps=5000, temperature=temperature))
        frequencies = [counts[token] / 5000 for token in "\né語"]
        np.testing.assert_allclose(frequencies, np.divide(weights, sum(weights)), atol=0.02)
    sample = generate_sample(*model, steps=5000, seed=1)
    assert sample == generate_sample(*model, steps=5000, seed=1)
    assert sample != generate_sample(*model, steps=5000)


def test_generate_music_continues_prompt():
    # The model transposes the previous frame up by two semitones.
    model = build_linear_model(MUSIC_TASK, input_weights=60 * np.eye(88, k=2), bias=-30)
    assert generate_sample(*model, [[40], [60, 64]], steps=2) == [[40], [60, 64], [62, 66], [64, 68]]


def test_generate_series_continues_data_in_original_units():
    # The model repeats the last change.
    model = build_linear_model(rl.tasks.series(RANDOM_WALK), input_weights=np.array([[0], [1]]))
    expected = RANDOM_WALK[-1] + np.arange(1, 4) * (RANDOM_WALK[-1] - RANDOM_WALK[-2])
    np.testing.assert_allclose(generate_sample(*model, steps=3), expected, rtol=1e-6)
    np.testing.assert_allclose(generate_sample(*model, [1.0, 3.0], steps=3), [5, 7, 9], rtol=1e-5)


def test_generate_series_samples_changes_from_mixture():
    task = rl.tasks.series(RANDOM_WALK, mixture=1)
    model = build_linear_model(task, bias=np.array([0, 2, np.log(0.5)]))
    changes = np.diff(generate_sample(*model, steps=4000))
    rms_change = task.encoding["step"][0]
    assert (changes.mean(), changes.std()) == pytest.approx((2 * rms_change, 0.5 * rms_change), rel=0.04)


def test_generate_vrnn_samples_latents_at_temperature_zero():
    model = build_untrained_model(rl.cells.vrnn(16), rl.tasks.series(RANDOM_WALK, mixture=2))
    first_sample = generate_sample(*model, steps=5, temperature=0, seed=0)
    second_sample = generate_sample(*model, steps=5, temperature=0, seed=1)
    assert np.isfinite(first_sample).all()
    assert (first_sample != second_sample).all()


def test_generate_waveform_returns_original_units():
    task = restore_task({"kind": "waveform", "length": 3, "mean": 10.0, "scale": 2.0})
    assert generate_sample(*build_linear_model(task, bias=1.5)).tolist() == [13, 13, 13]


def test_generate_custom_task_accepts_array_prompt():
    def sample_batch(key, batch_size):
        return rl.Batch(np.zeros((4, batch_size, 1)), np.zeros((4, batch_size, 1)))

    task = rl.Task(
        sample_batch, rl.heads.regression(), 1.0, target_at="steps", feedback=lambda targets, _: targets
    )
    model = build_linear_model(task, input_weights=2)
    assert generate_sample(*model, [[1.0], [3.0]], steps=3).tolist() == [[6], [12], [24]]


def test_generate_rejects_unsupported_models_and_invalid_arguments():
    text_model = build_linear_model(TEXT_TASK)
    for model, arguments, message in [
        (build_linear_model(rl.tasks.adding()), {}, "generate requires a next-step prediction task"),
        (build_untrained_model(rl.bidirectional(rl.cells.srn(2)), rl.tasks.copy()), {}, "bidirectional"),
        (text_model, {"prompt": "é\nx"}, r"'x' \(line 2\) is not in the model's vocabulary"),
        (text_model, {"temperature": -1}, "temperature must be at least 0"),
        (text_model, {"steps": 0}, "steps must be from 1"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            generate_sample(*model, **arguments)
