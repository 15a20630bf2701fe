"""The initialization of the LRU."""

import numpy as np
import scipy.stats

from tests.cells.helpers import assert_close, build_and_init


def test_lru_init_is_uniform_on_ring_with_unit_noise_gain():
    _, params = build_and_init("lru:r_min=0.5,r_max=0.8,max_phase=2", hidden=200)
    squared_radii = np.exp(-2 * np.exp(params["nu"]))
    assert scipy.stats.kstest(squared_radii, scipy.stats.uniform(0.25, 0.39).cdf).pvalue > 0.001
    assert scipy.stats.kstest(np.exp(params["theta"]), scipy.stats.uniform(0, 2).cdf).pvalue > 0.001
    assert_close(np.exp(2 * params["log_gamma"]) + squared_radii, np.ones(200), 1e-5)
