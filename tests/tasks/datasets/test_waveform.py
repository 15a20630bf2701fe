"""Tests of the task `waveform`."""

import numpy as np
import pytest
from scipy.io import wavfile

import rnnlab as rl
from tests.tasks.helpers import compute_score, load_split


@pytest.fixture
def wav_path(tmp_path):
    """A stereo file of 50 zero samples and a ramp of 50, whose channel mean rises by 2 per sample."""
    path = tmp_path / "clip.wav"
    ramp = np.r_[np.zeros(50), np.arange(50)].astype(np.int16)
    wavfile.write(path, 8000, np.stack([ramp, 3 * ramp], 1))
    return path


def test_default_waveform_is_five_sines_with_unit_variance():
    task = rl.tasks.waveform()
    (batch,) = load_split(task)
    angles = 2 * np.pi * np.arange(320)[:, None] / [11, 23, 47, 97, 199]
    basis = np.hstack([np.sin(angles), np.cos(angles), np.ones((320, 1))])
    least_squares_fit = basis @ np.linalg.lstsq(basis, batch.targets[:, 0])[0]
    assert not batch.inputs.any()
    assert task.solved(compute_score(task, [batch], lambda _: least_squares_fit[:, None]))
    assert compute_score(task, [batch], lambda _: task.output_bias).loss == pytest.approx(
        task.baseline, rel=1e-5
    )


def test_waveform_averages_wav_channels_from_start(wav_path):
    task = rl.tasks.waveform(10, wav_path, start=60)
    samples = load_split(task)[0].targets.ravel() * task.encoding["scale"] + task.encoding["mean"]
    np.testing.assert_allclose(samples, 2 * np.arange(10, 20), rtol=1e-6)


@pytest.mark.parametrize(("length", "message"), [(10, "is constant or NaN"), (101, "has 100 samples")])
def test_waveform_rejects_constant_or_out_of_range_clip(wav_path, length, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tasks.waveform(length, wav_path)


def test_waveform_rejects_truncated_file(wav_path):
    wav_path.write_bytes(wav_path.read_bytes()[:30])
    with pytest.raises(rl.InputError, match="not an uncompressed WAV"):
        rl.tasks.waveform(10, wav_path)
