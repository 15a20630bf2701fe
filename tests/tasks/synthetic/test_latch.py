"""Tests of the inputs of the latching problem."""

import numpy as np
import pytest

from tests.tasks.synthetic.cases import load_test_batches


def test_latch_noise_has_default_variance():
    noise = [batch.inputs[3:] for batch in load_test_batches("latch")]
    assert np.var(noise) == pytest.approx(0.2, rel=0.03)
