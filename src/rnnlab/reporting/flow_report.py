"""The sections of the HTML report of `rnnlab flow`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rnnlab.diagnostics.registry import DiagnosticFutures
from rnnlab.diagnostics.results import DiagnosticResult, Result
from rnnlab.reporting.figures.line_styles import assign_line_styles
from rnnlab.reporting.registry import Report, get_report_views
from rnnlab.reporting.section import NamedSection, Section
from rnnlab.reporting.subjects.kinds import DiagnosticKind, HistoryArrays
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.utils.formatting import merge_notes


def build_diagnostic_sections(
    futures: DiagnosticFutures,
    legend_labels: Mapping[str, str],
    histories: Mapping[str, HistoryArrays],
) -> Iterator[NamedSection]:
    """Yield each section as soon as its diagnostic has finished, so that plotting overlaps with computation.

    Args:
        futures: The pending results, by result type and model label.
        legend_labels: The longer label that legends show, by model label.
        histories: The evaluation history of each trained model, by model label.
    """
    line_styles = assign_line_styles(legend_labels)
    annotated_types = set()
    for view in get_report_views(Report.FLOW):
        if isinstance(view.subject_kind, DiagnosticKind):
            result_type = view.subject_kind.result_type
            diagnostic_results = {label: future.result() for label, future in futures[result_type].items()}
            section = view.build_section(
                LabeledResults(_select_results(diagnostic_results), line_styles, legend_labels)
            )
            if section is None:
                continue
            section = _append_skip_reasons(section, diagnostic_results)
            if result_type not in annotated_types:  # The notes of a diagnostic appear once.
                annotated_types.add(result_type)
                section = _append_notes(section, diagnostic_results)
            yield NamedSection(view.name, section)
        elif histories:
            section = view.build_section(LabeledResults(histories, line_styles, legend_labels))
            if section is not None:
                yield NamedSection(view.name, section)


def _select_results(diagnostic_results: Mapping[str, DiagnosticResult[Result]]) -> dict[str, Result]:
    return {
        label: diagnostic_result.result
        for label, diagnostic_result in diagnostic_results.items()
        if diagnostic_result.result is not None
    }


def _append_skip_reasons(
    section: Section, diagnostic_results: Mapping[str, DiagnosticResult[Result]]
) -> Section:
    summary_lines = list(section.summary_lines)
    for label, diagnostic_result in diagnostic_results.items():
        if diagnostic_result.result is None:
            summary_lines.append(f"{label}: {diagnostic_result.skip_reason}")
    return replace(section, summary_lines=summary_lines)


def _append_notes(section: Section, diagnostic_results: Mapping[str, DiagnosticResult[Result]]) -> Section:
    notes = merge_notes(
        {label: diagnostic_result.notes for label, diagnostic_result in diagnostic_results.items()}
    )
    return replace(section, notes=[*section.notes, *notes])
