"""Tests of the task `images`."""

import numpy as np
import pytest

import rnnlab as rl
from tests.tasks.helpers import compute_score, load_split, unpack_sequences

IMAGES = np.random.default_rng(0).integers(0, 256, (43, 4, 4), np.uint8)
IMAGES[0, 0, 0] = 255
DATASET = {"x_train": IMAGES[:40], "y_train": np.arange(40) % 3, "x_test": IMAGES[40:], "y_test": [2, 0, 1]}
ROW_MAJOR_TEST_PIXELS = IMAGES[40:].reshape(3, 16) / 255


def load_test_pixels(**options):
    return np.squeeze(unpack_sequences(load_split(rl.tasks.images(DATASET, **options))))


def test_images_reads_pixels_in_row_major_order():
    np.testing.assert_allclose(load_test_pixels(), ROW_MAJOR_TEST_PIXELS, rtol=1e-6)


def test_images_output_bias_attains_baseline():
    task = rl.tasks.images(DATASET)
    score = compute_score(task, load_split(task), lambda _: task.output_bias)
    assert score.loss == pytest.approx(task.baseline, rel=1e-5)


def test_images_applies_same_permutation_to_every_image():
    permuted_pixels = load_test_pixels(permuted=True)
    assert not np.allclose(permuted_pixels, ROW_MAJOR_TEST_PIXELS)
    np.testing.assert_allclose(
        sorted(permuted_pixels.T.tolist()), sorted(ROW_MAJOR_TEST_PIXELS.T.tolist()), rtol=1e-6
    )


def test_images_pools_and_zero_pads_to_length():
    pooled_pixels = [IMAGES[40, y : y + 2, x : x + 2].mean() / 255 for y in (0, 2) for x in (0, 2)]
    np.testing.assert_allclose(load_test_pixels(length=6)[0], [*pooled_pixels, 0, 0], rtol=1e-6)
