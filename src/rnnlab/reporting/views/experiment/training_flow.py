"""The gradient flow during training, for one representative run of each model of an experiment."""

from dataclasses import replace

from rnnlab.reporting.formatting import format_model_with_initialization
from rnnlab.reporting.section import Section
from rnnlab.reporting.subjects.kinds import HistoryArrays
from rnnlab.reporting.subjects.labeled_results import LabeledResults
from rnnlab.reporting.subjects.result_sets import ResultSets
from rnnlab.reporting.views.training.training_flow import build_training_flow_section
from rnnlab.utils.formatting import join_nonempty

MAX_MODELS_PER_CASE = 4


def build_experiment_training_flow_section(result_sets: ResultSets) -> Section:
    """Draw the history of the first seed of each model, in the last condition of each case."""
    last_condition_by_case = {group.case_name: group.title for group in result_sets.select_conditions()}
    histories: dict[str, HistoryArrays] = {}
    line_styles = {}
    for condition in last_condition_by_case.values():
        for model_runs in result_sets.runs_by_condition[condition][:MAX_MODELS_PER_CASE]:
            label = join_nonempty(format_model_with_initialization(model_runs.row), condition)
            histories[label] = model_runs.histories[0]
            line_styles[label] = result_sets.line_styles[model_runs.model_label]
    labeled_histories = replace(LabeledResults.from_mapping(histories), line_styles=line_styles)
    section = build_training_flow_section(labeled_histories)

    note = f"The figure shows the first seed at the best settings, for at most {MAX_MODELS_PER_CASE} models"
    if len(last_condition_by_case) < len(result_sets.runs_by_condition):
        note += ", in the last condition"
    return replace(section, notes=[*section.notes, f"{note}."])
