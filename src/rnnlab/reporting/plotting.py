"""`plot`: any figure of the reports, from the objects that the library returns."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from rnnlab.reporting.figures.figure import ReportFigure
from rnnlab.reporting.registry import VIEWS, SubjectT, View, get_subject_views
from rnnlab.reporting.subjects.kinds import HistoryKind, SubjectKind
from rnnlab.utils.errors import InputError, make_unknown_name_error


def plot(subject: object, view: str | None = None) -> ReportFigure:
    """Draw one view of a diagnostic's result, a trained model or an experiment.

    Args:
        subject: The result of a diagnostic; a trained model or its `history`; a table that `compare`, `sweep` or
            `horizon` returned, or its output directory; or a dict from labels to subjects of one of these kinds. A
            dict of dicts of `Flow` or `Jacobians` results is drawn with one panel for each inner dict.
        view: The name of the figure, which is the stem of its file in a report, such as "learning_curves". None
            selects the subject's default view. The error for an unknown name lists the valid ones.

    Returns:
        A matplotlib figure that does not use pyplot and displays itself in a notebook. Its `data` attribute is a
        DataFrame of the plotted values, and its `caption` attribute defines the plotted quantities.

    Raises:
        InputError: If `subject` has an unsupported type, has no view with this name, or lacks the data that the
            view requires.

    Examples:
        >>> import rnnlab as rl
        >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> figure = rl.plot(trained, "training_flow")
        >>> list(figure.data)[:4]
        ['model', 'step', 'train_loss', 'valid_loss']
        >>> figure.savefig("training.pdf")
    """
    values_by_label = _label_values(subject)
    subject_kind = _find_subject_kind(values_by_label.values())
    converted_subject = subject_kind.convert_values(values_by_label)
    selected_view = _select_view(subject_kind, converted_subject, view)

    section = selected_view.build_section(converted_subject)
    if section is None:
        raise InputError(f"The view {selected_view.name!r} requires {selected_view.requirement}.")
    figure = section.figure
    if not isinstance(figure, ReportFigure):
        raise InputError(
            f"The view {selected_view.name!r} has no data to plot: {' '.join(section.summary_lines)}"
        )
    figure.caption = " ".join([section.caption, *section.notes])
    figure.data = pd.DataFrame(section.data)
    return figure


def _label_values(subject: object) -> dict[str, object]:
    """Return the values of `subject` by label. A single value has the empty label."""
    if isinstance(subject, Mapping) and not HistoryKind().accepts_value(subject):
        return {str(label): value for label, value in subject.items()}
    return {"": subject}


def _find_subject_kind(values: Collection[object]) -> SubjectKind[Any]:
    for view in VIEWS:
        if values and all(map(view.subject_kind.accepts_value, values)):
            return view.subject_kind
    type_names = sorted({type(value).__name__ for value in values})
    type_description = ", ".join(type_names) if type_names else "an empty dict"
    raise InputError(
        "subject must be results of one diagnostic, trained models, or tables from compare, sweep or horizon, "
        f"got {type_description}."
    )


def _select_view(subject_kind: SubjectKind[SubjectT], subject: SubjectT, name: str | None) -> View[SubjectT]:
    views = get_subject_views(subject_kind)
    if name is None:
        for view in views:
            if view.is_default is not None and view.is_default(subject):
                return view
        return views[0]

    views_by_name = {view.name: view for view in views}
    if name in views_by_name:
        return views_by_name[name]
    descriptions = [view.subject_kind.description for view in VIEWS if view.name == name]
    if descriptions:
        raise InputError(
            f"The view {name!r} requires {' or '.join(descriptions)}. "
            f"The views of this subject are {', '.join(views_by_name)}."
        )
    raise make_unknown_name_error("view", name, views_by_name)
