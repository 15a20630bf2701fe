"""Fixtures shared by the storage tests."""

import pytest

import rnnlab as rl
from tests.small_configs import SMALL_RUN


@pytest.fixture
def trained_model(tmp_path, no_figures):
    return rl.train(out=tmp_path, **SMALL_RUN)
