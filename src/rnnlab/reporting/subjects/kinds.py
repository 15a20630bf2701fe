"""The kinds of subject that `plot` accepts. Each recognizes its values and converts them for its views."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from rnnlab.diagnostics import Flow, Jacobians
from rnnlab.diagnostics.results import Result
from rnnlab.inference.trained import Trained
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.subjects.result_sets import ResultSets, ResultsSource
from rnnlab.utils.errors import InputError

SubjectT_co = TypeVar("SubjectT_co", covariant=True)
ResultT = TypeVar("ResultT", bound=Result)

# `Trained.history`: arrays with one row for each evaluation. `flow` is `[evaluations, lags]`.
HistoryArrays = Mapping[str, np.ndarray]
FlowGroup = Mapping[str, Flow | Jacobians]


class SubjectKind(Protocol[SubjectT_co]):
    """A kind of subject. Two instances are equal if they accept the same values."""

    @property
    def description(self) -> str:
        """A noun phrase for error messages."""

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is of this kind."""

    def convert_values(self, values: Mapping[str, Any]) -> SubjectT_co:
        """Convert accepted values, by label, to the argument of this kind's views."""


@dataclass(frozen=True)
class ExperimentKind:
    """Tables that `compare`, `sweep` or `horizon` returned, and experiment directories."""

    description = "the results of an experiment"

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is a DataFrame or a path."""
        return isinstance(value, pd.DataFrame | str | os.PathLike)

    def convert_values(self, values: Mapping[str, ResultsSource]) -> ResultSets:
        """Load the runs of each case, and raise `InputError` if all runs of a case failed."""
        result_sets = ResultSets.from_sources(values)
        for results in result_sets.cases.values():
            if results.best_settings.empty:
                raise InputError(
                    f"plot requires a run that did not fail, but every run in {results.directory.path} failed."
                )
        return result_sets


@dataclass(frozen=True)
class DiagnosticKind(Generic[ResultT]):
    """The results of one diagnostic."""

    result_type: type[ResultT]

    @property
    def description(self) -> str:
        """A noun phrase for error messages."""
        return f"a {self.result_type.__name__} result"

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is an instance of `result_type`."""
        return isinstance(value, self.result_type)

    def convert_values(self, values: Mapping[str, ResultT]) -> LabeledResults[ResultT]:
        """Assign a line style to each result."""
        return LabeledResults.from_mapping(values)


@dataclass(frozen=True)
class FlowGroupKind:
    """Dicts of `Flow` or `Jacobians` results, each of which is drawn in one panel."""

    description = "a dict of dicts of Flow or Jacobians results"

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is a nonempty mapping to `Flow` or `Jacobians` results."""
        if not isinstance(value, Mapping) or not value:
            return False
        return all(isinstance(result, Flow | Jacobians) for result in value.values())

    def convert_values(self, values: Mapping[str, FlowGroup]) -> Mapping[str, FlowGroup]:
        """Return `values` unchanged."""
        return values


@dataclass(frozen=True)
class HistoryKind:
    """The evaluation histories of runs."""

    description = "the history of a trained model"

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is a mapping with the key `valid_loss`."""
        return isinstance(value, Mapping) and "valid_loss" in value

    def convert_values(self, values: Mapping[str, HistoryArrays]) -> LabeledResults[HistoryArrays]:
        """Assign a line style to each history."""
        return LabeledResults.from_mapping(values)


@dataclass(frozen=True)
class TrainedModelKind:
    """Trained models."""

    description = "a trained model, as `train` and `load` return"

    def accepts_value(self, value: object) -> bool:
        """Return whether `value` is a `Trained`."""
        return isinstance(value, Trained)

    def convert_values(self, values: Mapping[str, Trained]) -> LabeledResults[Trained]:
        """Assign a line style to each model."""
        return LabeledResults.from_mapping(values)
