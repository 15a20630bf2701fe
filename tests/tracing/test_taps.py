"""Tests of gradients with respect to intermediate values."""

import jax
import jax.numpy as jnp
import numpy as np

from rnnlab.tracing.taps import attach_taps, make_taps


def test_taps_give_state_gradient_at_each_time_step():
    initial_state = {"h": jnp.ones(()), "count": jnp.zeros((), jnp.int32)}

    def run_step(state, taps):
        state = attach_taps(state, taps)
        return {"h": 2 * state["h"], "count": state["count"] + 1}, None

    def compute_final_h(taps):
        final_state, _ = jax.lax.scan(run_step, initial_state, taps)
        return final_state["h"]

    final_h, tap_gradients = jax.value_and_grad(compute_final_h)(make_taps(initial_state, (3,)))
    assert final_h == 8
    np.testing.assert_array_equal(tap_gradients, [[8, 4, 2]])
