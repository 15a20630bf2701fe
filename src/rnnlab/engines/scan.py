"""The scan engine: `lax.scan` itself, the reference against which the other engines are tested."""

import functools

import jax

from rnnlab.engines.protocol import LoopRunner, TimeLoop, UnsupportedHandler


class ScanEngine:
    """The engine that supports every step on every platform."""

    def find_rejection_reason(self, loop: TimeLoop) -> None:
        """Return None, because this engine is the fallback of "auto"."""

    def build_runner(self, loop: TimeLoop, on_unsupported_gradient: UnsupportedHandler) -> LoopRunner:
        """Return a function that passes the untransformed step to `lax.scan`."""
        return functools.partial(jax.lax.scan, loop.step, loop.state, loop.step_inputs)
