"""Conversion of a model, task or optimizer from a string, a factory or an object to a factory spec."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple, overload

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.models.specification import ModelSpec
from rnnlab.tasks import TASKS, Task, check
from rnnlab.training.identity import ComponentKind
from rnnlab.training.optimizers import parse_optimizer_spec
from rnnlab.utils.errors import InputError

UNNAMED_OBJECT_LABEL = "own"  # shown in results and part of the run id


class LabeledValue(NamedTuple):
    """A model, task or optimizer `value`, with the `name` that labels it in the results table."""

    name: str
    value: object


def _parse_task_spec(text: str) -> FactorySpec:
    return FactorySpec.from_string(text, TASKS, "task")


SPEC_PARSERS: Mapping[ComponentKind, Callable[[str], FactorySpec]] = {
    "model": ModelSpec.parse,
    "task": _parse_task_spec,
    "optimizer": parse_optimizer_spec,
}


@overload
def make_factory_spec(kind: Literal["model"], component: object) -> ModelSpec: ...
@overload
def make_factory_spec(kind: ComponentKind, component: object) -> FactorySpec: ...
def make_factory_spec(kind: ComponentKind, component: object) -> FactorySpec:
    """Make the spec of a specification string, a factory, a built object, or a `LabeledValue` of any of them."""
    if isinstance(component, str):
        return SPEC_PARSERS[kind](component)
    if not isinstance(component, LabeledValue):
        name = getattr(component, "__name__", UNNAMED_OBJECT_LABEL).strip("<>")  # as in "<lambda>"
        component = LabeledValue(name, component)
    name, value = component
    if isinstance(value, int | float | dict | list):
        raise InputError(f"{kind} must be a string, got {value!r}.")
    if isinstance(value, str):
        return replace(SPEC_PARSERS[kind](value), label=name)
    spec_class = ModelSpec if kind == "model" else FactorySpec
    factory = value if callable(value) else lambda: value
    return spec_class(name, factory)


def build_task(spec: FactorySpec, data: object = None) -> Task:
    """Call the task's factory, with `data` if it is not None, and validate the task."""
    arguments = spec.options if data is None else {**spec.options, "data": data}
    task = spec.call_factory(arguments)
    check(task)
    return task
