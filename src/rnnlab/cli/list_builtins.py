"""`rnnlab list`."""

import inspect
import typing
from collections.abc import Callable, Mapping

from rnnlab.config.validation import get_keyword_parameters


def run_command() -> None:
    """List the built-in models and tasks with their options."""
    from rnnlab.cells import MODELS
    from rnnlab.tasks import TASKS

    print("Models, as name or name:option=value,… (each also accepts layers, bidirectional and skip)")
    _print_factories(MODELS)
    print("\nTasks, in the same form")
    _print_factories(TASKS)
    print(
        "\nThe first value of an option is its default. A custom model or task is path/to/file.py:function."
    )


def _print_factories(factories: Mapping[str, Callable[..., object]]) -> None:
    name_width = max(map(len, factories)) + 2
    for name, factory in factories.items():
        options = ", ".join(map(_format_option, get_keyword_parameters(factory).values()))
        print(f"  {name:<{name_width}}{_format_summary(factory)}")
        print(f"  {'':<{name_width}}  {options}")


def _format_summary(factory: Callable[..., object]) -> str:
    """Return the first line of the docstring, without the verb that every model factory begins with."""
    first_line = (inspect.getdoc(factory) or "").partition("\n")[0]
    summary = first_line.removeprefix("Build ")
    return summary[:1].upper() + summary[1:]


def _format_option(parameter: inspect.Parameter) -> str:
    if typing.get_origin(parameter.annotation) is typing.Literal:
        choices = dict.fromkeys((parameter.default, *typing.get_args(parameter.annotation)))
        return f"{parameter.name}={'|'.join(map(str, choices))}"
    # The commands take the default of `hidden` from the task, not from the factory.
    if parameter.name == "hidden" or parameter.default is None or parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}={str(parameter.default).lower()}"
