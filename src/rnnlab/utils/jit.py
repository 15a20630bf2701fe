"""Compiler options for programs that run for less time than XLA would spend optimizing them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax

from rnnlab.utils.platform import get_platform


def get_fast_compile_options() -> dict[str, int | bool]:
    """Return XLA options that halve compilation time on a CPU and can slow a training step by 50%."""
    if get_platform() != "cpu":
        return {}
    options: dict[str, int | bool] = {"xla_backend_optimization_level": 1}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def jit_fast_compile(function: Callable[..., Any], static_argnums: int | None = None) -> jax.stages.Wrapped:
    """Apply `jax.jit` with `get_fast_compile_options()`.

    This initializes the back end, so it must not run at import time. JAX does not allow the result to be called
    inside another `jax.jit`.
    """
    return jax.jit(function, static_argnums=static_argnums, compiler_options=get_fast_compile_options())


@contextlib.contextmanager
def disable_cpu_optimizations() -> Iterator[None]:
    """Disable most XLA optimizations on a CPU, in all threads, until the `with` block ends."""
    flag_name = "jax_disable_most_optimizations"
    previous_value = jax.config.read(flag_name)
    if get_platform() == "cpu":
        jax.config.update(flag_name, True)
    try:
        yield
    finally:
        jax.config.update(flag_name, previous_value)
