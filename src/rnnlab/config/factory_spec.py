"""Specification strings of the form `name:option=value,…`, which select a model, task or optimizer.

The name is that of a built-in factory, or `path/to/file.py:function` for a custom one.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from rnnlab.config.custom_code import get_source_path, load_custom_factory
from rnnlab.config.validation import convert_value, get_keyword_parameters
from rnnlab.utils.errors import InputError, make_unknown_name_error

# A custom factory's name contains a colon, and its path may contain colons and commas.
_SPEC_PATTERN = re.compile(r"(?P<name>.*?\.py:[^:=]*|[^:]*)(?::(?P<options>.*))?", flags=re.DOTALL)


@dataclass(frozen=True)
class FactorySpec:
    """A factory function with its name and validated options.

    Attributes:
        name: The built-in name, `file.py:function`, or the name of a Python object.
        factory: The function that builds the model, task or optimizer.
        option_items: The options that are set, as `(name, value)` pairs in the order of the factory's parameters.
        is_builtin: Whether the factory belongs to rnnlab or optax.
        label: The name to show in results, if it differs from `str(self)`.
    """

    name: str
    factory: Callable[..., Any]
    option_items: tuple[tuple[str, Any], ...] = ()
    is_builtin: bool = False
    label: str | None = None

    @classmethod
    def from_string(cls, text: str, builtin_factories: Mapping[str, Callable[..., Any]], kind: str) -> Self:
        """Parse `text` and look up its factory. `kind` is the noun for error messages, such as "model"."""
        name, options = parse_spec(text)
        if get_source_path(name) is not None:
            return cls(name, load_custom_factory(name, kind)).replace_options(options)
        builtin_name = _normalize_name(name)
        if builtin_name not in builtin_factories:
            raise make_unknown_name_error(kind, name, builtin_factories)
        return cls(builtin_name, builtin_factories[builtin_name], is_builtin=True).replace_options(options)

    def __str__(self) -> str:
        return format_spec(self.name, self.options)

    @property
    def options(self) -> dict[str, Any]:
        """The options that are set, by name."""
        return dict(self.option_items)

    @property
    def annotations(self) -> dict[str, Any]:
        """The type annotation of every option that the factory accepts, by name."""
        parameters = get_keyword_parameters(self.factory)
        return {name: parameter.annotation for name, parameter in parameters.items()}

    def has_unset_option(self, name: str) -> bool:
        """Return whether the factory accepts the option `name` and it has not been set."""
        return name in self.annotations and name not in self.options

    def get_default(self, name: str) -> Any:
        """Return the factory's default for the option `name`, or None if it has none."""
        parameter = get_keyword_parameters(self.factory).get(name)
        if parameter is None or parameter.default is parameter.empty:
            return None
        return parameter.default

    def replace_options(self, new_options: Mapping[str, object]) -> Self:
        """Return a copy with `new_options` validated and set."""
        annotations = self.annotations
        for name in new_options:
            if name not in annotations:
                raise make_unknown_name_error(f"{self.name} option", name, annotations)
        options = self.options
        for name, value in new_options.items():
            options[name] = convert_value(name, value, annotations[name])
        ordered_items = tuple((name, options[name]) for name in annotations if name in options)
        return replace(self, option_items=ordered_items)

    def drop_options(self, *names: str) -> Self:
        """Return a copy in which the options `names` are not set."""
        remaining_items = tuple((name, value) for name, value in self.option_items if name not in names)
        return replace(self, option_items=remaining_items)

    def call_factory(self, arguments: Mapping[str, object]) -> Any:
        """Call the factory with keyword `arguments`, raising `InputError` if a required one is missing."""
        for name, parameter in get_keyword_parameters(self.factory).items():
            if parameter.default is parameter.empty and name not in arguments:
                raise InputError(f"{self.name} requires the option {name!r}.")
        return self.factory(**arguments)


def _normalize_name(name: str) -> str:
    return name.lower().replace("-", "_")


def parse_spec(text: str) -> tuple[str, dict[str, str]]:
    """Split a specification string into its name and its unconverted options."""
    match = _SPEC_PATTERN.fullmatch(text.strip())
    assert match, "the pattern matches every string"
    options = {}
    for assignment in (match["options"] or "").split(","):
        if not assignment.strip():
            continue
        raw_name, _, raw_value = assignment.partition("=")
        option_name = _normalize_name(raw_name.strip())
        option_value = raw_value.strip()
        if not option_name or not option_value:
            raise InputError(f"Cannot parse the option {assignment!r} in {text!r}: expected name=value.")
        if option_name in options:
            raise InputError(f"The option {option_name!r} is given twice in {text!r}.")
        options[option_name] = option_value
    return match["name"].strip(), options


def format_spec(name: str, options: Mapping[str, object]) -> str:
    """Build the specification string that `parse_spec` splits into `name` and `options`."""
    if not options:
        return name
    assignments = []
    for option_name, value in options.items():
        value_text = str(value).lower() if isinstance(value, bool | None) else value
        assignments.append(f"{option_name}={value_text}")
    return f"{name}:{','.join(assignments)}"
