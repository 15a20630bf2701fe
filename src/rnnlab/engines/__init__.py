"""Engines: interchangeable, cell-independent implementations of a time loop and its derivatives."""

from rnnlab.config.settings import EngineName
from rnnlab.engines.protocol import TimeLoop
from rnnlab.engines.recording import noting_choices, record_choice
from rnnlab.engines.selection import select_engine
from rnnlab.tracing.program import StepFunction
from rnnlab.utils.pytrees import PyTree

__all__ = ["noting_choices"]


def run_loop(
    engine: EngineName, step: StepFunction, state: PyTree, step_inputs: PyTree
) -> tuple[PyTree, PyTree]:
    """Compute `lax.scan(step, state, step_inputs)` with the engine named `engine`.

    Raises:
        InputError: If `engine` is unknown, or is not "auto" and does not support `step`.
    """
    selection = select_engine(engine, TimeLoop(step, state, step_inputs))
    record_choice(selection.engine_name)
    return selection.runner()
