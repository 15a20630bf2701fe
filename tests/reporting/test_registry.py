import re
import subprocess
import sys
from pathlib import Path

import pytest

from rnnlab.diagnostics import Flow, Gates, Jacobians
from rnnlab.reporting.filenames import EXPERIMENT_REPORT_FILENAMES, SUMMARY_SECTION_NAME
from rnnlab.reporting.registry import VIEWS, Report, get_report_views, get_subject_views
from rnnlab.reporting.subjects.kinds import DiagnosticKind, TrainedModelKind

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "figures.md"


def join_view_names(views):
    return " ".join(view.name for view in views)


def test_reserved_filenames_match_experiment_views():
    expected_filenames = {"report.html"}
    for name in [SUMMARY_SECTION_NAME, *(view.name for view in get_report_views(Report.EXPERIMENT))]:
        expected_filenames |= {f"{name}.csv", f"{name}.png"}
    assert set(EXPERIMENT_REPORT_FILENAMES) == expected_filenames


def test_reports_have_stable_section_order():
    assert join_view_names(get_report_views(Report.EXPERIMENT)) == (
        "horizon reach success conditions learning_curves gradient_flow training_flow sensitivity heat_map"
    )
    assert join_view_names(get_report_views(Report.FLOW)) == (
        "flow parts layers training_flow truncation lyapunov singular_values eigenvalues bound gates time_scales "
        "cell_path kernel"
    )


@pytest.mark.parametrize(
    ("subject_kind", "expected_name"),
    [
        (DiagnosticKind(Flow), "flow"),
        (DiagnosticKind(Jacobians), "lyapunov"),
        (DiagnosticKind(Gates), "gates"),
        (TrainedModelKind(), "training_flow"),
    ],
)
def test_default_view_is_registered_first(subject_kind, expected_name):
    assert get_subject_views(subject_kind)[0].name == expected_name


def test_view_names_are_unique_for_each_subject_kind():
    assert len({(view.subject_kind, view.name) for view in VIEWS}) == len(VIEWS)


def test_views_that_can_return_none_declare_a_requirement():
    for view in VIEWS:
        can_return_none = "None" in str(view.build_section.__annotations__["return"])
        assert can_return_none == (view.requirement is not None), view.name


def test_manual_lists_every_view():
    documented_names = re.findall(
        r"^\|[^|]*\| `(\w+)` \|", MANUAL_PATH.read_text(encoding="utf-8"), re.MULTILINE
    )
    assert set(documented_names) == {view.name for view in VIEWS}


def test_modules_needed_before_training_do_not_import_matplotlib():
    script = "import sys, rnnlab.reporting.filenames, rnnlab.reporting.summary; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
