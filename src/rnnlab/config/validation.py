"""Conversion and validation of settings and options against their type annotations.

Bounds are declared with msgspec, as in `Annotated[int, Meta(ge=1)]`. A value may be a string from the command line
or a Python object, and both get the same checks and messages.
"""

import contextlib
import functools
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec, TypeVar

import msgspec
from msgspec import Meta

from rnnlab.utils.errors import InputError, make_unknown_name_error

P = ParamSpec("P")
R = TypeVar("R")

MAX_HIDDEN_SIZE = 16_384
MAX_SEQUENCE_LENGTH = 10_000_000

PositiveInt = Annotated[int, Meta(ge=1)]
HiddenSize = Annotated[int, Meta(ge=1, le=MAX_HIDDEN_SIZE)]
LayerCount = Annotated[int, Meta(ge=1, le=256)]
SequenceLength = Annotated[int, Meta(ge=1, le=MAX_SEQUENCE_LENGTH)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]

_SCALAR_DESCRIPTIONS: Mapping[object, str] = {
    bool: "true or false",
    int: "an integer",
    float: "a finite number",
    str: "a string",
}


def convert_value(name: str, value: Any, annotation: object) -> Any:
    """Convert `value` to the type `annotation`, or raise an `InputError` that names `name`.

    Scalars, paths, `Literal`s, unions and homogeneous tuples are checked. A value of any other annotation is
    returned unchanged, because a custom factory may use any type.
    """
    if _is_tracer(value):
        return value
    if getattr(value, "shape", None) == ():  # a NumPy or JAX scalar
        value = value.item()

    origin = typing.get_origin(annotation)
    type_arguments = typing.get_args(annotation)
    if origin is Annotated:
        base_type, *metadata = type_arguments
        return _check_bounds(name, convert_value(name, value, base_type), metadata)
    if origin in (typing.Union, types.UnionType):
        return _convert_union(name, value, type_arguments)
    if origin is Literal:
        return _convert_literal(name, value, type_arguments)
    if origin is tuple and type_arguments[1:] == (...,):
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert_value(name, item, type_arguments[0]) for item in items)
    if annotation is inspect.Parameter.empty:
        return _parse_scalar(value)
    if annotation is Path:
        return _convert_path(name, value)
    if annotation in (bool, int, float, str):
        return _convert_scalar(name, value, annotation)
    return value


def _is_tracer(value: object) -> bool:
    """Test for a JAX tracer by its attributes, so that this module does not import JAX."""
    return hasattr(value, "aval") and not hasattr(value, "is_ready")


def _parse_scalar(value: object) -> object:
    """Parse a string that represents an integer, a float or a boolean. Return any other value unchanged."""
    if not isinstance(value, str):
        return value
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def _convert_scalar(name: str, value: object, scalar_type: object) -> object:
    error = InputError(f"{name} must be {_SCALAR_DESCRIPTIONS[scalar_type]}, got {value!r}.")
    parsed_value = value if scalar_type is str else _parse_scalar(value)
    if isinstance(parsed_value, float) and not math.isfinite(parsed_value):
        raise error
    # Lax mode converts an integral float such as 1e3 to an integer. It would also convert 1 to True.
    is_strict = scalar_type is not int or not isinstance(parsed_value, numbers.Real)
    try:
        return msgspec.convert(parsed_value, scalar_type, strict=is_strict)
    except msgspec.ValidationError:
        raise error from None


def _check_bounds(name: str, value: R, metadata: list[object]) -> R:
    for bounds in metadata:
        if not isinstance(bounds, Meta):
            continue
        try:
            msgspec.convert(value, Annotated[type(value), bounds])
        except msgspec.ValidationError:
            raise InputError(f"{name} must be {_format_bounds(bounds)}, got {value}.") from None
    return value


def _format_bounds(bounds: Meta) -> str:
    if bounds.le is None:
        return f"at least {bounds.ge:,}"
    return f"from {bounds.ge:,} to {bounds.le:,}"


def _convert_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, got {type(value).__name__}.")
    return Path(value).expanduser()


def _convert_literal(name: str, value: object, choices: tuple[object, ...]) -> object:
    for choice in choices:
        if str(choice).lower() == str(value).lower():
            return choice
    raise make_unknown_name_error(name, value, choices)


def _convert_union(name: str, value: object, member_types: tuple[object, ...]) -> object:
    """Convert `value` to the first of `member_types` that accepts it, or raise the error of the first."""
    is_none_string = isinstance(value, str) and value.lower() == "none"
    if types.NoneType in member_types and (value is None or is_none_string):
        return None
    errors = []
    for member_type in member_types:
        if member_type is types.NoneType:
            continue
        try:
            return convert_value(name, value, member_type)
        except InputError as error:
            errors.append(error)
    raise errors[0]


@functools.lru_cache(maxsize=256)
def get_keyword_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function` that can be passed by keyword."""
    keyword_kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind in keyword_kinds}


def convert_arguments(
    function: Callable[..., object], arguments: Mapping[str, object], kind: str
) -> dict[str, Any]:
    """Convert keyword `arguments` to the annotated types of `function`.

    `kind` is the noun for an unknown argument in the error message, such as "lstm option".
    """
    parameters = get_keyword_parameters(function)
    for name in arguments:
        if name not in parameters:
            raise make_unknown_name_error(kind, name, parameters)
    return {
        name: convert_value(name, value, parameters[name].annotation) for name, value in arguments.items()
    }


def validate_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` so that each call converts its arguments with `convert_arguments`."""

    @functools.wraps(function)
    def call_with_validation(*args: Any, **kwargs: Any) -> R:
        positional_arguments = inspect.signature(function).bind_partial(*args).arguments
        arguments = convert_arguments(function, positional_arguments | kwargs, f"{function.__name__} option")
        return function(**arguments)  # type: ignore[call-arg]

    return call_with_validation
