"""The table of engines, and the selection of one of them for a loop."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.engines.associative import AssociativeEngine
from rnnlab.engines.deferred import DeferredEngine
from rnnlab.engines.fused import FusedEngine
from rnnlab.engines.protocol import Engine, LoopRunner, TimeLoop
from rnnlab.engines.recording import record_choice
from rnnlab.engines.scan import ScanEngine
from rnnlab.utils.errors import InputError, make_unknown_name_error

AUTO = "auto"
FALLBACK_ENGINE = "scan"

# "auto" tries the engines in this order. The keys are public names, and also appear in `EngineName`.
ENGINES: Mapping[str, Engine] = {
    "fused": FusedEngine(),
    "deferred": DeferredEngine(),
    "associative": AssociativeEngine(),
    FALLBACK_ENGINE: ScanEngine(),
}


@dataclass(frozen=True)
class EngineSelection:
    """The engine selected for a loop.

    Attributes:
        engine_name: The engine's key in `ENGINES`.
        runner: Runs the loop with that engine, and returns `(final_state, outputs)`.
        rejection_reasons: For each engine that "auto" considered first, the reason for its rejection.
    """

    engine_name: str
    runner: LoopRunner
    rejection_reasons: Mapping[str, str]


def select_engine(requested_name: str, loop: TimeLoop) -> EngineSelection:
    """Select the requested engine or, for "auto", the first engine that supports `loop` and is expected to be fast.

    Raises:
        InputError: If `requested_name` is unknown, or names an engine that does not support `loop`.
    """
    if requested_name == AUTO:
        return _select_auto_engine(loop)
    valid_names = [AUTO, *ENGINES]
    if requested_name not in valid_names:
        raise make_unknown_name_error("engine", requested_name, valid_names)
    try:
        runner = ENGINES[requested_name].build_runner(
            loop, functools.partial(_reject_gradient, requested_name)
        )
    except UnsupportedError as error:
        raise _make_unsupported_error(requested_name, error) from None
    return EngineSelection(requested_name, runner, rejection_reasons={})


def _select_auto_engine(loop: TimeLoop) -> EngineSelection:
    fallback_reason = _find_fallback_reason(loop)
    rejection_reasons: dict[str, str] = {}
    for name, engine in ENGINES.items():
        if fallback_reason is not None and name != FALLBACK_ENGINE:
            rejection_reasons[name] = fallback_reason
        elif (reason := engine.find_rejection_reason(loop)) is not None:
            rejection_reasons[name] = reason
        else:
            try:
                return EngineSelection(name, engine.build_runner(loop, _record_fallback), rejection_reasons)
            except UnsupportedError as error:
                rejection_reasons[name] = f"it does not support {error}"
    raise AssertionError(f"The fallback engine {FALLBACK_ENGINE!r} was rejected: {rejection_reasons}")


def _find_fallback_reason(loop: TimeLoop) -> str | None:
    """Return a reason to reject every engine except the fallback, or None."""
    if loop.sequence_length == 1:
        return "the loop has only one time step"
    if not loop.program.state:
        return "the step has no state"
    if any(eqn.effects for eqn in loop.program.eqns):
        return "the step has a side effect"
    return None


def _record_fallback(error: UnsupportedError) -> None:
    record_choice(FALLBACK_ENGINE)


def _reject_gradient(engine_name: str, error: UnsupportedError) -> None:
    raise _make_unsupported_error(engine_name, error) from None


def _make_unsupported_error(engine_name: str, error: UnsupportedError) -> InputError:
    return InputError(f"The engine {engine_name!r} does not support {error}. Set engine to {AUTO!r}.")
