"""The registry of views, from which `plot`, the experiment report and the flow report take their figures."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rnnlab.diagnostics import Flow, Gates, Jacobians, Kernel, Truncation
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.kinds import (
    DiagnosticKind,
    ExperimentKind,
    FlowGroupKind,
    HistoryKind,
    SubjectKind,
    TrainedModelKind,
)
from rnnlab.reporting.views.diagnostics.bound import build_bound_section
from rnnlab.reporting.views.diagnostics.cell_path import build_cell_path_section
from rnnlab.reporting.views.diagnostics.eigenvalues import build_eigenvalues_section
from rnnlab.reporting.views.diagnostics.flow import build_flow_section
from rnnlab.reporting.views.diagnostics.flow_groups import build_flow_groups_section
from rnnlab.reporting.views.diagnostics.gates import build_gates_section
from rnnlab.reporting.views.diagnostics.kernel import build_kernel_section
from rnnlab.reporting.views.diagnostics.layers import build_layers_section
from rnnlab.reporting.views.diagnostics.lyapunov import build_lyapunov_section
from rnnlab.reporting.views.diagnostics.parts import build_parts_section
from rnnlab.reporting.views.diagnostics.singular_values import build_singular_values_section
from rnnlab.reporting.views.diagnostics.time_scales import build_time_scales_section
from rnnlab.reporting.views.diagnostics.truncation import build_truncation_section
from rnnlab.reporting.views.experiment.conditions import build_conditions_section
from rnnlab.reporting.views.experiment.gradient_flow import build_gradient_flow_section
from rnnlab.reporting.views.experiment.heat_map import build_heat_map_section
from rnnlab.reporting.views.experiment.horizon import build_horizon_section
from rnnlab.reporting.views.experiment.learning_curves import build_learning_curves_section
from rnnlab.reporting.views.experiment.reach import build_reach_section
from rnnlab.reporting.views.experiment.seeds import build_seeds_section
from rnnlab.reporting.views.experiment.sensitivity import build_sensitivity_section
from rnnlab.reporting.views.experiment.success import build_success_section
from rnnlab.reporting.views.experiment.training_flow import build_experiment_training_flow_section
from rnnlab.reporting.views.training.predictions import build_predictions_section
from rnnlab.reporting.views.training.training_flow import (
    build_trained_model_flow_section,
    build_training_flow_section,
)

SubjectT = TypeVar("SubjectT")


class Report(enum.Enum):
    """The HTML reports that the commands write."""

    EXPERIMENT = enum.auto()
    FLOW = enum.auto()


@dataclass(frozen=True)
class View(Generic[SubjectT]):
    """One figure of one kind of subject.

    Attributes:
        name: The public name: the `view` argument of `plot`, and the stem of the files in a report.
        subject_kind: The kind of subject that the view accepts.
        build_section: The function that draws the subject. It returns None if there is no data to plot.
        report: The report that includes the view, if any.
        requirement: The precondition that fails if `build_section` returns None, for the error message of `plot`.
        is_default: A predicate that makes this the default view of a subject. The first view whose predicate
            holds is the default, or else the first view of the subject's kind.
    """

    name: str
    subject_kind: SubjectKind[SubjectT]
    build_section: Callable[[SubjectT], Section | None]
    report: Report | None = None
    requirement: str | None = None
    is_default: Callable[[SubjectT], bool] | None = None


# The order of the entries is the order of the sections in each report.
VIEWS: tuple[View[Any], ...] = (
    View(
        "horizon",
        ExperimentKind(),
        build_horizon_section,
        Report.EXPERIMENT,
        requirement="the results of `horizon`",
        is_default=lambda result_sets: result_sets.is_horizon,
    ),
    View(
        "reach",
        ExperimentKind(),
        build_reach_section,
        Report.EXPERIMENT,
        requirement="the results of `horizon` with probe=True",
    ),
    View(
        "success",
        ExperimentKind(),
        build_success_section,
        Report.EXPERIMENT,
        requirement="several lengths of a task with a success threshold",
    ),
    View(
        "conditions",
        ExperimentKind(),
        build_conditions_section,
        Report.EXPERIMENT,
        requirement="several lengths, or a numeric setting in `by`",
    ),
    View(
        "learning_curves",
        ExperimentKind(),
        build_learning_curves_section,
        Report.EXPERIMENT,
        is_default=lambda result_sets: not result_sets.is_horizon,
    ),
    View(
        "gradient_flow",
        ExperimentKind(),
        build_gradient_flow_section,
        Report.EXPERIMENT,
        requirement="runs that were trained with probe=True",
    ),
    View("training_flow", ExperimentKind(), build_experiment_training_flow_section, Report.EXPERIMENT),
    View(
        "sensitivity",
        ExperimentKind(),
        build_sensitivity_section,
        Report.EXPERIMENT,
        requirement="a tuned setting",
    ),
    View(
        "heat_map",
        ExperimentKind(),
        build_heat_map_section,
        Report.EXPERIMENT,
        requirement="two settings that vary, and a run that did not diverge",
    ),
    View("seeds", ExperimentKind(), build_seeds_section),
    View("flow", DiagnosticKind(Flow), build_flow_section, Report.FLOW),
    View("parts", DiagnosticKind(Flow), build_parts_section, Report.FLOW),
    View(
        "layers",
        DiagnosticKind(Flow),
        build_layers_section,
        Report.FLOW,
        requirement="a network with several layers",
    ),
    View("training_flow", HistoryKind(), build_training_flow_section, Report.FLOW),
    View("truncation", DiagnosticKind(Truncation), build_truncation_section, Report.FLOW),
    View("lyapunov", DiagnosticKind(Jacobians), build_lyapunov_section, Report.FLOW),
    View("singular_values", DiagnosticKind(Jacobians), build_singular_values_section, Report.FLOW),
    View("eigenvalues", DiagnosticKind(Jacobians), build_eigenvalues_section, Report.FLOW),
    View("bound", DiagnosticKind(Jacobians), build_bound_section, Report.FLOW),
    View("gates", DiagnosticKind(Gates), build_gates_section, Report.FLOW),
    View("time_scales", DiagnosticKind(Gates), build_time_scales_section, Report.FLOW),
    View("cell_path", DiagnosticKind(Gates), build_cell_path_section, Report.FLOW),
    View("kernel", DiagnosticKind(Kernel), build_kernel_section, Report.FLOW),
    View("flow", FlowGroupKind(), build_flow_groups_section),
    View("training_flow", TrainedModelKind(), build_trained_model_flow_section),
    View("predictions", TrainedModelKind(), build_predictions_section),
)


def get_report_views(report: Report) -> list[View[Any]]:
    """Return the views that `report` includes, in the order of its sections."""
    return [view for view in VIEWS if view.report is report]


def get_subject_views(subject_kind: SubjectKind[SubjectT]) -> list[View[SubjectT]]:
    """Return the views that accept `subject_kind`, in registry order."""
    return [view for view in VIEWS if view.subject_kind == subject_kind]
