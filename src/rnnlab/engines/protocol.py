"""The interface that every engine implements, and the loop that it receives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import jax
from jax import Array

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.tracing.adjoint import FlatFunction
from rnnlab.tracing.program import StepFunction, StepProgram, trace_step
from rnnlab.utils.pytrees import PyTree

LoopRunner = Callable[[], tuple[PyTree, PyTree]]  # () -> (final_state, outputs)
UnsupportedHandler = Callable[[UnsupportedError], None]


@dataclass(frozen=True, eq=False)
class TimeLoop:
    """The arguments of `lax.scan`. The step is traced at most once, when an engine first reads `program`."""

    step: StepFunction
    state: PyTree
    step_inputs: PyTree

    @property
    def sequence_length(self) -> int:
        """The number of time steps."""
        return len(jax.tree.leaves(self.step_inputs)[0])

    @property
    def program(self) -> StepProgram:
        """The traced step."""
        program, _ = self._trace
        return program

    @functools.cached_property
    def _trace(self) -> tuple[StepProgram, list[Array]]:
        return trace_step(self.step, self.state, self.step_inputs)

    def make_runner(self, scan_function: FlatFunction) -> LoopRunner:
        """Bind `scan_function`, an equivalent of `self.program.scan`, to the arrays of this loop."""
        program, invariants = self._trace
        inputs = [*invariants, *jax.tree.leaves((self.state, self.step_inputs))]
        return lambda: program.result_tree.unflatten(scan_function(*inputs))


class Engine(Protocol):
    """An implementation of the results and the derivatives of `lax.scan`."""

    def find_rejection_reason(self, loop: TimeLoop) -> str | None:
        """Return the reason that "auto" rejects this engine for `loop`, or None if it should outperform `lax.scan`."""

    def build_runner(self, loop: TimeLoop, on_unsupported_gradient: UnsupportedHandler) -> LoopRunner:
        """Return a function that runs `loop`.

        Args:
            loop: The loop to run.
            on_unsupported_gradient: Called if the loop is differentiated later and the engine does not support the
                step's derivative. Unless it raises, the engine then differentiates `lax.scan` instead.

        Raises:
            UnsupportedError: If the engine does not support the step.
        """
