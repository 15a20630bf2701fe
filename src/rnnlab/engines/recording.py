"""Recording of the engines that traced loops use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_recorded_engines: ContextVar[set[str] | None] = ContextVar("recorded_engines", default=None)


@contextmanager
def noting_choices() -> Iterator[set[str]]:
    """Collect the names of the engines that run the loops traced inside a `with` block.

    An engine is selected when a loop is traced, so a call that JAX serves from its `jit` cache adds no name. If
    "auto" selects "fused" and the step's derivative is unsupported, the set holds both "fused" and "scan". When blocks
    are nested, only the innermost one receives the names.

    Yields:
        A set of engine names, which grows as loops are traced.

    Examples:
        >>> import jax
        >>> import rnnlab as rl
        >>> cell = rl.cells.gru(4)
        >>> params = jax.eval_shape(lambda: cell.init(jax.random.key(0), 3))
        >>> xs = jax.ShapeDtypeStruct((5, 2, 3), "float32")
        >>> with rl.engines.noting_choices() as engine_names:
        ...     _ = jax.eval_shape(lambda params, xs: rl.unroll(cell, params, xs, engine="deferred"), params, xs)
        >>> engine_names
        {'deferred'}
    """
    engine_names: set[str] = set()
    token = _recorded_engines.set(engine_names)
    try:
        yield engine_names
    finally:
        _recorded_engines.reset(token)


def record_choice(engine_name: str) -> None:
    """Add `engine_name` to the set of the innermost active `noting_choices` block, if there is one."""
    engine_names = _recorded_engines.get()
    if engine_names is not None:
        engine_names.add(engine_name)
