"""Memoization of the slow operations in resolving a sweep: reading data, tracing custom code and sizing models."""

import os
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Literal, TypeVar, overload

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.models.parameter_budget import find_hidden_size
from rnnlab.models.predictor import Predictor
from rnnlab.models.specification import ModelSpec
from rnnlab.tasks import Batch, Task
from rnnlab.training import fingerprints
from rnnlab.training.components import LabeledValue, build_task, make_factory_spec
from rnnlab.training.identity import ComponentKind
from rnnlab.utils.errors import InputError, format_exception

T = TypeVar("T")


class ComponentCache:
    """The specs, tasks, fingerprints and hidden sizes of one sweep, each computed on first use."""

    def __init__(self) -> None:
        """Create an empty cache."""
        self._values: dict[Hashable, Any] = {}
        self._label_counts: Counter[tuple[ComponentKind, str]] = Counter()
        self._retained_objects: list[object] = []  # so that the `id` in a cache key is never reused

    @overload
    def get_spec(self, kind: Literal["model"], component: object) -> ModelSpec: ...
    @overload
    def get_spec(self, kind: ComponentKind, component: object) -> FactorySpec: ...
    def get_spec(self, kind: ComponentKind, component: object) -> FactorySpec:
        """Return the spec of `component`, a string, factory or object. Distinct Python objects get distinct labels."""
        label = None
        value = component
        if isinstance(component, LabeledValue):
            label, value = component
        cache_key = (kind, label, value if isinstance(value, str) else id(value))
        return self._get_or_compute_value(cache_key, lambda: self._make_spec(kind, component))

    def get_task(self, spec: FactorySpec, data: object) -> Task:
        """Return the task that `spec` builds from `data`."""
        data_key = os.fspath(data) if isinstance(data, str | os.PathLike) else id(data)
        return self._get_or_compute_value(
            ("task object", spec, data_key), lambda: self._build_task(spec, data)
        )

    def get_batch_shapes(self, task: Task) -> Batch:
        """Return the shapes of the task's longest batch, for a batch size of 1."""
        return self._get_or_compute_value(("batch shapes", task), task.infer_batch_shapes)

    def get_hidden_size(self, model_spec: ModelSpec, task: Task, param_budget: int) -> int:
        """Return the hidden size whose parameter count is nearest to `param_budget`."""
        # The key has the task's sizes instead of the task, so that all sequence lengths share one search.
        task_sizes = (task.symbols, self.get_batch_shapes(task).inputs.shape[2:], task.head.size)
        static_spec = model_spec.drop_options(*model_spec.traced_options)
        cache_key = ("hidden size", static_spec, task_sizes, param_budget)
        return self._get_or_compute_value(cache_key, lambda: find_hidden_size(model_spec, task, param_budget))

    def is_causal(self, model_spec: ModelSpec, task: Task) -> bool:
        """Return whether the model is causal. Raises `InputError` if it is incompatible with `task`."""
        return self._get_or_compute_value(
            ("causal", model_spec, task),
            lambda: Predictor.for_task(model_spec.build_model(), task).network.causal,
        )

    def get_model_fingerprint(self, model_spec: ModelSpec, task: Task) -> str | None:
        """Return the fingerprint of a custom model, or None for a built-in one."""
        if model_spec.is_builtin:
            return None
        cache_key = ("model code", model_spec, task)
        return self._get_or_compute_value(
            cache_key, lambda: fingerprints.compute_model_fingerprint(model_spec.build_model(), task)
        )

    def get_task_fingerprint(self, task_spec: FactorySpec, task: Task) -> str | None:
        """Return the fingerprint of a custom task, or None for a built-in one."""
        if task_spec.is_builtin:
            return None
        return self._get_or_compute_value(
            ("task code", task), lambda: fingerprints.compute_task_fingerprint(task)
        )

    def get_optimizer_fingerprint(self, optimizer_spec: FactorySpec) -> str | None:
        """Return the fingerprint of a custom optimizer, or None for a built-in one."""
        if optimizer_spec.is_builtin:
            return None
        cache_key = ("optimizer code", optimizer_spec)
        return self._get_or_compute_value(
            cache_key, lambda: fingerprints.compute_optimizer_fingerprint(optimizer_spec)
        )

    def _get_or_compute_value(self, cache_key: Hashable, compute_value: Callable[[], T]) -> T:
        if cache_key not in self._values:
            self._values[cache_key] = compute_value()
        return self._values[cache_key]

    def _make_spec(self, kind: ComponentKind, component: object) -> FactorySpec:
        spec = make_factory_spec(kind, component)
        if isinstance(component, str):
            return spec
        self._retained_objects.append(component)
        # Results are grouped by label, so two objects must not share one.
        label = spec.label or spec.name
        self._label_counts[kind, label] += 1
        label_count = self._label_counts[kind, label]
        return replace(spec, label=label if label_count == 1 else f"{label} {label_count}")

    def _build_task(self, spec: FactorySpec, data: object) -> Task:
        try:
            task = build_task(spec, data)
            self.get_batch_shapes(task)  # traces the sampler, so that its exceptions are reported here
        except Exception as error:
            if spec.is_builtin or isinstance(error, InputError):
                raise
            raise InputError(f"The task {spec.name} raised {format_exception(error)}") from error
        return task
