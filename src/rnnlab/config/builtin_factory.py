"""Decorators that make the `repr` of a built-in cell or head show the factory call that created it."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from rnnlab.config.validation import validate_arguments

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class FactoryCall:
    """The name of a factory and the arguments to display.

    Formatting is deferred to `str`, because an argument can be a JAX tracer.
    """

    name: str
    arguments: Mapping[str, object]

    def __str__(self) -> str:
        """Format the call as Python source."""
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.name}({keywords})"


class FactoryProduct:
    """Base class of a frozen dataclass whose `factory_call` is set by `label_result`."""

    # Not a dataclass field: `dataclasses.replace` drops it, so a modified copy is not labeled as built in.
    factory_call: FactoryCall | None = None


def label_result(factory: Callable[P, R]) -> Callable[P, R]:
    """Wrap `factory` so that it sets `factory_call` on a `FactoryProduct` that it returns.

    The label has the first argument, which is a size, and each other argument that differs from its default.
    """
    signature = inspect.signature(factory)
    first_name = next(iter(signature.parameters))

    @functools.wraps(factory)
    def call_and_label(*args: P.args, **kwargs: P.kwargs) -> R:
        result = factory(*args, **kwargs)
        if not isinstance(result, FactoryProduct):
            return result
        bound_arguments = signature.bind(*args, **kwargs)
        bound_arguments.apply_defaults()
        displayed_arguments = {
            name: value
            for name, value in bound_arguments.arguments.items()
            if name == first_name or not _is_default(value, signature.parameters[name])
        }
        object.__setattr__(result, "factory_call", FactoryCall(factory.__name__, displayed_arguments))
        return result

    return call_and_label


def builtin_factory(factory: Callable[P, R]) -> Callable[P, R]:
    """Wrap `factory` so that it validates its arguments against their annotations and labels its result."""
    return validate_arguments(label_result(factory))


def _is_default(value: object, parameter: inspect.Parameter) -> bool:
    # Comparing a tracer or an array does not give a Python bool.
    return isinstance(value, int | float | str | None) and value == parameter.default
