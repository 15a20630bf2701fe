"""Resolution of settings into a `Run`: look up names, apply defaults and reject conflicts."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.config.settings import SETTINGS
from rnnlab.models.specification import ModelSpec
from rnnlab.tasks import Task
from rnnlab.training.component_cache import ComponentCache
from rnnlab.training.identity import Fingerprints
from rnnlab.training.request import RunRequest, parse_request
from rnnlab.training.run import Run, RunLabels
from rnnlab.training.truncation import TruncationConfig
from rnnlab.utils.errors import InputError, format_exception, make_unknown_name_error

Spec = TypeVar("Spec", bound=FactorySpec)

# Settings that take effect only if a model or task has a matching option that is not yet set.
FORWARDED_SETTINGS = ("length", "data", "target", "hidden", "params")
IN_MEMORY_DATA_LABEL = "arrays"  # stored in the `data` column
MIN_CHRONO_HORIZON = 2


class RunResolver:
    """Resolves the points of one sweep, reading each data file and sizing each model only once."""

    def __init__(self) -> None:
        """Create a resolver with an empty cache."""
        self._cache = ComponentCache()
        self._known_options: dict[str, None] = {}  # an ordered set, over all models and tasks seen
        self._used_keys: set[str] = set()
        self._component_labels: dict[str, None] = {}  # an ordered set, for error messages

    def resolve_point(self, point: Mapping[str, object]) -> Run:
        """Resolve `point`, which holds settings and options of the model or the task. None means not set.

        An unexpected exception in a custom model is returned as `Run.failure`, so that it stops no other run.

        Raises:
            InputError: A value is invalid, or settings conflict.
        """
        request = parse_request(point)
        run = self._resolve_without_model_defaults(request)
        self._component_labels |= dict.fromkeys((run.labels.model, run.labels.task))
        try:
            return self._complete_model(run, request)
        except Exception as error:
            if run.model_spec.is_builtin:
                raise
            if isinstance(error, InputError):
                raise InputError(f"{run.labels.model}: {error}") from error
            return replace(run, failure=format_exception(error))

    def reject_unused_keys(self, keys: Iterable[str]) -> None:
        """Raise `InputError` for a key that is unknown, or that affected none of the runs resolved so far."""
        for key in keys:
            if key in self._used_keys or (key in SETTINGS and key not in FORWARDED_SETTINGS):
                continue
            if key not in SETTINGS and key not in self._known_options:
                valid_names = dict.fromkeys([*SETTINGS, "seeds", *self._known_options])
                raise make_unknown_name_error("setting", key, valid_names)
            raise InputError(
                f"{key} would have no effect: each model and task ({', '.join(self._component_labels)}) "
                "either sets it already or does not accept it."
            )

    def _resolve_without_model_defaults(self, request: RunRequest) -> Run:
        """Resolve the fields of the run that require no call of the model's factory."""
        components = request.components
        model_spec = self._cache.get_spec("model", components.model)
        named_task_spec = self._cache.get_spec("task", components.task)
        optimizer_spec = self._cache.get_spec("optimizer", components.optimizer)

        task_options = {**request.options, "length": components.length, "target": components.target}
        task_spec = self._apply_options(named_task_spec, task_options)
        task_spec, data = self._extract_data(task_spec, components.data)
        task_spec, truncation = self._resolve_truncation(task_spec, data, request)
        task_spec = _apply_default_length(task_spec)
        task = self._cache.get_task(task_spec, data)

        labels = RunLabels(
            model=_get_label(model_spec),
            task=_get_label(named_task_spec),
            optimizer=_get_label(optimizer_spec),
            window=request.training.window,
            length=task_spec.options.get("length") or self._get_sequence_length(task),
            data=_format_data_label(data),
            param_budget=components.params,
        )
        fingerprints = Fingerprints(
            data=task.fingerprint,
            task_code=self._cache.get_task_fingerprint(task_spec, task),
            optimizer_code=self._cache.get_optimizer_fingerprint(optimizer_spec),
        )
        return Run(
            config=request.build_config(task, truncation),
            other_lengths=self._build_test_tasks(task_spec, data, components.test_lengths),
            model_spec=self._apply_options(model_spec, request.options),
            task_spec=task_spec,
            task=task,
            optimizer_spec=optimizer_spec,
            labels=labels,
            fingerprints=fingerprints,
        )

    def _apply_options(self, spec: Spec, options: Mapping[str, object]) -> Spec:
        """Set those of `options` that `spec` accepts and has not set."""
        self._known_options |= dict.fromkeys(spec.annotations)
        accepted_options = {}
        for name, value in options.items():
            if value is not None and spec.has_unset_option(name):
                accepted_options[name] = value
        self._used_keys.update(accepted_options)
        return spec.replace_options(accepted_options) if accepted_options else spec

    def _extract_data(self, task_spec: FactorySpec, data: object) -> tuple[FactorySpec, object]:
        """Separate the data from the spec, because the run id depends on its content and not on its path."""
        if data is not None and task_spec.has_unset_option("data"):
            self._used_keys.add("data")
            return task_spec, data
        return task_spec.drop_options("data"), task_spec.options.get("data")

    def _resolve_truncation(
        self, task_spec: FactorySpec, data: object, request: RunRequest
    ) -> tuple[FactorySpec, TruncationConfig | None]:
        """Return the task's spec, in which a stream's length defaults to the stride, and the truncation."""
        window = request.training.window
        requested_stride = request.training.stride
        if window is None:
            if requested_stride is not None:
                raise InputError(f"stride ({requested_stride}) requires window to be set.")
            return task_spec, None
        stride = window if requested_stride is None else requested_stride
        if stride > window:
            raise InputError(f"stride must be at most window ({window}), got {stride}.")
        is_stream = self._cache.get_batch_shapes(self._cache.get_task(task_spec, data)).fresh is not None
        if not is_stream:
            return task_spec, TruncationConfig(window, stride)

        if task_spec.has_unset_option("length"):
            task_spec = task_spec.replace_options({"length": stride})
        length = self._get_sequence_length(self._cache.get_task(task_spec, data))
        if requested_stride is None:
            stride = min(window, length)
        if length % stride != 0:
            raise InputError(
                f"On a stream, length must be a multiple of the stride ({stride}), got {length}."
            )
        if window == stride == length:  # the gradient stops between the batches of a stream in any case
            return task_spec, None
        return task_spec, TruncationConfig(window, stride)

    def _get_sequence_length(self, task: Task) -> int:
        return len(self._cache.get_batch_shapes(task).inputs)

    def _build_test_tasks(
        self, task_spec: FactorySpec, data: object, test_lengths: tuple[int, ...]
    ) -> dict[int, Task]:
        if test_lengths and "length" not in task_spec.annotations:
            raise InputError(f"test_lengths requires a task with a length option, got {task_spec.name}.")
        tasks = {}
        for length in test_lengths:
            tasks[length] = self._cache.get_task(task_spec.replace_options({"length": length}), data)
        return tasks

    def _complete_model(self, run: Run, request: RunRequest) -> Run:
        """Apply the model's task-dependent defaults, fingerprint it, and check it against the settings."""
        components = request.components
        if "hidden" in request.explicit_settings and components.params is not None:
            raise InputError(
                f"hidden ({components.hidden}) and params ({components.params}) both determine the model's size. "
                "Set only one of them."
            )
        model_spec = _apply_default_chrono(run.model_spec, run.task)
        if model_spec.has_unset_option("hidden"):
            self._used_keys.update(("hidden", "params"))
            hidden_size = self._choose_hidden_size(model_spec, run.task, request)
            model_spec = model_spec.replace_options({"hidden": hidden_size})
        model_code = self._cache.get_model_fingerprint(model_spec, run.task)
        run = replace(
            run, model_spec=model_spec, fingerprints=replace(run.fingerprints, model_code=model_code)
        )
        _validate_truncation(run, self._cache.is_causal(model_spec, run.task))
        return run

    def _choose_hidden_size(self, model_spec: ModelSpec, task: Task, request: RunRequest) -> int:
        components = request.components
        if components.params is not None:
            return self._cache.get_hidden_size(model_spec, task, components.params)
        if "hidden" in request.explicit_settings:
            return components.hidden
        if not model_spec.is_builtin and model_spec.get_default("hidden"):
            return model_spec.get_default("hidden")
        return task.defaults.get("hidden", components.hidden)


def resolve_run(**point: object) -> Run:
    """Resolve a single run from the keyword arguments of `rnnlab.train`.

    Raises:
        InputError: A value is invalid or has no effect, settings conflict, or a custom model fails.
    """
    resolver = RunResolver()
    run = resolver.resolve_point(point)
    resolver.reject_unused_keys(key for key, value in point.items() if value is not None)
    if run.failure:
        raise InputError(f"The model {run.model_spec.name} raised {run.failure}")
    return run


def _get_label(spec: FactorySpec) -> str:
    return spec.label or str(spec)


def _format_data_label(data: object) -> str | None:
    if data is None:
        return None
    return os.fspath(data) if isinstance(data, str | os.PathLike) else IN_MEMORY_DATA_LABEL


def _apply_default_length(task_spec: FactorySpec) -> FactorySpec:
    """Make the default length explicit, so that the run id is the same whether or not the user sets it."""
    default_length = task_spec.get_default("length")
    if default_length and task_spec.has_unset_option("length"):
        return task_spec.replace_options({"length": default_length})
    return task_spec


def _apply_default_chrono(model_spec: ModelSpec, task: Task) -> ModelSpec:
    """Use chrono initialization if the task's horizon is known and the user has not chosen the gate biases."""
    if task.horizon and model_spec.has_unset_option("chrono") and "forget_bias" not in model_spec.options:
        return model_spec.replace_options({"chrono": max(task.horizon, MIN_CHRONO_HORIZON)})
    return model_spec


def _validate_truncation(run: Run, is_causal: bool) -> None:
    if run.truncation is None:
        return
    window = run.truncation.window
    if not is_causal:
        raise InputError(
            f"window ({window}) cannot be used with a bidirectional network ({run.labels.model}), "
            "which requires the full sequence."
        )
    if run.config.regulariser:
        raise InputError(
            f"regulariser ({run.config.regulariser}) requires the gradient of the full sequence, "
            f"but window is {window}. Remove one of them."
        )
