"""Optimizers by name, and learning-rate schedules."""

import inspect
from collections.abc import Callable, Mapping
from typing import assert_never

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rnnlab.config.custom_code import get_source_path
from rnnlab.config.factory_spec import FactorySpec, parse_spec
from rnnlab.config.settings import ScheduleName
from rnnlab.config.validation import convert_value
from rnnlab.utils.errors import InputError, make_unknown_name_error

FINAL_RATE_FRACTION = 0.01  # the learning rate at the end of a finite decay, relative to `lr`
# lbfgs needs the same loss function at every update, and the state of noisy_sgd is not a plain array.
UNSUPPORTED_OPTIMIZERS = ("lbfgs", "noisy_sgd")
LEARNING_RATE_PARAMETER = "learning_rate"


def make_schedule(name: ScheduleName, lr: Array, warmup: Array, decay_steps: Array) -> optax.Schedule:
    """Make a schedule with a linear warmup. Unlike in optax, `warmup` and `decay_steps` may be traced."""

    def compute_decay_factor(step: ArrayLike, progress: Array) -> Array | float:
        match name:
            case "constant":
                return 1.0
            case "inverse":
                return 1 / (1 + jnp.maximum(step - warmup, 0) / decay_steps)
            case "cosine":
                return FINAL_RATE_FRACTION + (1 - FINAL_RATE_FRACTION) * (1 + jnp.cos(jnp.pi * progress)) / 2
            case "linear":
                return 1 - (1 - FINAL_RATE_FRACTION) * progress
            case "exponential":
                return FINAL_RATE_FRACTION**progress
            case _:
                assert_never(name)

    def compute_learning_rate(step: ArrayLike) -> Array:
        progress = jnp.clip((step - warmup) / jnp.maximum(decay_steps - warmup, 1), 0, 1)
        warmup_factor = jnp.minimum((step + 1) / (warmup + 1), 1)
        return lr * warmup_factor * compute_decay_factor(step, progress)

    return compute_learning_rate


def parse_optimizer_spec(text: str) -> FactorySpec:
    """Parse `name:option=value,...` into a spec whose factory takes a schedule as its first argument."""
    name, options = parse_spec(text)
    if get_source_path(name):
        return FactorySpec.from_string(text, {}, "optimizer")
    factories = _find_optax_optimizers()
    if name.lower() not in factories:
        raise make_unknown_name_error("optimizer", name, factories)
    factory = factories[name.lower()]
    valid_options = [key for key in inspect.signature(factory).parameters if key != LEARNING_RATE_PARAMETER]
    for option in options:
        if option not in valid_options:
            raise make_unknown_name_error(f"{name} option", option, valid_options)
    values = {key: convert_value(key, value, bool | float | str) for key, value in sorted(options.items())}
    return FactorySpec(name.lower(), factory, tuple(values.items()), is_builtin=True)


def build_optimizer(spec: FactorySpec, schedule: optax.Schedule) -> optax.GradientTransformation:
    """Call the optimizer's factory with `schedule` as its learning rate."""
    optimizer = spec.factory(schedule, **spec.options)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(
            f"The optimizer {spec.name} must return an optax.GradientTransformation, "
            f"got {type(optimizer).__name__}."
        )
    return optimizer


def _find_optax_optimizers() -> Mapping[str, Callable[..., optax.GradientTransformation]]:
    factories = {}
    for name, function in inspect.getmembers(optax, inspect.isfunction):
        if name in UNSUPPORTED_OPTIMIZERS or not function.__module__.endswith("alias"):
            continue
        if LEARNING_RATE_PARAMETER in inspect.signature(function).parameters:
            factories[name] = function
    return factories
