"""The settings as keywords of the public functions, for editors and for `help()`.

Type checkers cannot evaluate `rnnlab.config.settings`, so the `TypedDict`s here give the Python types that each setting
accepts. A test keeps their keys equal to the declarations, which supply the defaults and the help text.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypedDict, TypeVar

import numpy as np

from rnnlab.config.settings import EngineName, ScheduleName, SearchMethod, Setting
from rnnlab.nn.network import Model
from rnnlab.tasks import Task
from rnnlab.utils.files import StrPath

ModelLike = str | Model | Callable[..., Model]
Models = ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike]
TaskLike = str | Task | Callable[..., Task]
# A list makes a grid; a mapping is a distribution, or models or tasks by label.
SweepValues = Sequence[object] | np.ndarray | Mapping[str, object]

SweptT = TypeVar("SweptT")
FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


class FlowKeywords(TypedDict, Generic[SweptT], total=False):
    """The keywords of `FLOW_SETTINGS`. `SweptT` is `SweepValues` where a setting can be swept, else `Never`."""

    task: TaskLike | SweptT | None
    length: int | SweptT | None
    data: StrPath | object
    target: str | SweptT | None
    hidden: int | SweptT | None
    params: int | SweptT | None


class RunKeywords(FlowKeywords[SweptT], total=False):
    """The keywords of `SETTINGS`."""

    model: ModelLike | SweptT | None
    optimizer: str | Callable[..., object] | SweptT | None
    test_lengths: int | Sequence[int] | None
    seed: int | SweptT | None
    steps: int | SweptT | None
    batch: int | SweptT | None
    lr: float | SweptT | None
    schedule: ScheduleName | SweptT | None
    decay_steps: int | SweptT | None
    warmup: int | SweptT | None
    clip: float | SweptT | None
    clip_value: float | SweptT | None
    weight_noise: float | SweptT | None
    dropout: float | SweptT | None
    regulariser: float | SweptT | None
    floss: int | SweptT | None
    window: int | SweptT | None
    stride: int | SweptT | None
    stop_early: bool | SweptT | None
    patience: int | SweptT | None
    eval_every: int | SweptT | None
    probe: bool | SweptT | None
    engine: EngineName | SweptT | None


class SweepKeywords(RunKeywords[SweepValues], total=False):
    """The keywords of `SETTINGS` and `SEARCH_SETTINGS`."""

    seeds: int | Sequence[int] | None
    trials: int | None
    search: SearchMethod | None
    search_seed: int | None
    by: str | Sequence[str] | None


def document_settings(
    settings: Mapping[str, Setting], *, exclude: Sequence[str] = ()
) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that adds `settings` to the signature and the `Args:` of a function with `**settings`.

    Settings that the function declares as parameters, and those in `exclude`, are skipped.
    """

    def decorate_function(function: FunctionT) -> FunctionT:
        signature = inspect.signature(function)
        *declared_parameters, variadic_parameter = signature.parameters.values()
        skipped_names = {*signature.parameters, *exclude}
        added_settings = [setting for name, setting in settings.items() if name not in skipped_names]

        parameters = [*declared_parameters, *map(_make_parameter, added_settings), variadic_parameter]
        # The expanded type aliases would fill the first screen of `help()`. Editors read them from the source.
        parameters = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = _insert_arguments(inspect.getdoc(function) or "", added_settings)
        return function

    return decorate_function


def _make_parameter(setting: Setting) -> inspect.Parameter:
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None)


def _insert_arguments(docstring: str, settings: Sequence[Setting]) -> str:
    """Insert an entry for each of `settings` before the `**settings` entry of `docstring`."""
    entries = [
        textwrap.fill(
            f"{setting.name}: {setting.description} {setting.format_default()}".rstrip(),
            width=110,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
        )
        for setting in settings
    ]
    variadic_entry = "    **settings:"
    return docstring.replace(variadic_entry, "\n".join([*entries, variadic_entry]))
