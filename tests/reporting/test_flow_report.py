from concurrent.futures import Future

from rnnlab import diagnostics
from rnnlab.diagnostics.results import DiagnosticResult
from rnnlab.reporting.flow_report import build_diagnostic_sections


def make_completed_futures(diagnostic_result):
    future = Future()
    future.set_result(diagnostic_result)
    return {"linear": future}


def test_sections_have_notes_once_and_skip_reasons_in_every_view(linear_probe):
    flow_result = DiagnosticResult(diagnostics.flow(linear_probe), notes=("A note.",))
    futures = {diagnostics.Flow: make_completed_futures(flow_result)}
    for result_type in (diagnostics.Truncation, diagnostics.Jacobians, diagnostics.Gates, diagnostics.Kernel):
        futures[result_type] = make_completed_futures(DiagnosticResult(None, skip_reason="Skipped."))

    sections = dict(build_diagnostic_sections(futures, {"linear": "linear (1 unit)"}, histories={}))

    flow_section = sections.pop("flow")
    assert flow_section.notes == ["A note."]
    assert flow_section.figure.legends[0].get_texts()[0].get_text() == "linear (1 unit)"
    assert sections.pop("parts").notes == []
    assert (
        len(sections) == 9
    )  # There is one layer and no history, so `layers` and `training_flow` are absent.
    for section in sections.values():
        assert section.summary_lines == ["linear: Skipped."]
        assert section.figure is None
        assert section.data is None
