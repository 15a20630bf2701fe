"""Learning-rate schedules and optimizer specifications."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from rnnlab.training.optimizers import build_optimizer, make_schedule, parse_optimizer_spec
from rnnlab.utils.errors import InputError


@pytest.mark.parametrize(
    ("name", "reference_schedule"),
    [
        ("constant", optax.constant_schedule(0.1)),
        ("inverse", lambda step: 10 / (100 + step)),
        ("cosine", optax.cosine_decay_schedule(0.1, 80, alpha=0.01)),
        ("linear", optax.linear_schedule(0.1, 0.001, 80)),
        ("exponential", optax.exponential_decay(0.1, 80, 0.01, end_value=0.001)),
    ],
)
def test_schedule_matches_optax_after_linear_warmup(name, reference_schedule):
    learning_rates = make_schedule(name, lr=0.1, warmup=20, decay_steps=100)(jnp.arange(130))
    np.testing.assert_allclose(learning_rates[:20], 0.1 * np.arange(1, 21) / 21, rtol=1e-5)
    np.testing.assert_allclose(learning_rates[20:], reference_schedule(jnp.arange(110)), rtol=1e-4)


def test_optimizer_spec_builds_an_optax_optimizer_with_options():
    optimizer = build_optimizer(parse_optimizer_spec("SGD:momentum=0.5,nesterov=false"), lambda step: 0.1)
    _, state = optimizer.update(jnp.ones(1), optimizer.init(jnp.zeros(1)))
    updates, _ = optimizer.update(jnp.ones(1), state)
    np.testing.assert_allclose(updates, -0.15)


@pytest.mark.parametrize(("text", "suggestion"), [("rmsprob", "rmsprop"), ("sgd:momentun=0.9", "momentum")])
def test_optimizer_spec_suggests_the_nearest_name(text, suggestion):
    with pytest.raises(InputError, match=f"Did you mean '{suggestion}'"):
        parse_optimizer_spec(text)
