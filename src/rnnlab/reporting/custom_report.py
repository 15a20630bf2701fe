"""`write_report`: an HTML report of custom figures, tables and text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from matplotlib.figure import Figure

from rnnlab.config.flow import FigureFormat
from rnnlab.config.validation import convert_value
from rnnlab.reporting.html_report import write_html_report
from rnnlab.reporting.section import NamedSection, Section
from rnnlab.reporting.summary import NOTES_ATTRIBUTE
from rnnlab.storage.generated_files import validate_report_directory
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import StrPath

SectionItem: TypeAlias = Figure | pd.DataFrame | str

MAX_STEM_LENGTH = 60
DEFAULT_STEM = "section"
DUPLICATE_STEM_SUFFIX = "-again"


def write_report(
    folder: StrPath,
    title: str,
    sections: Mapping[str, SectionItem | Sequence[SectionItem]],
    *,
    intro: str | Sequence[str] = (),
    formats: Sequence[FigureFormat] = (),
) -> Path:
    """Write figures, tables and text to `report.html`, a single file that works offline.

    Each figure is also saved as `NAME.png`, and its `data` (or else the section's table) as `NAME.csv`. `NAME` is
    the heading in lower case, with hyphens between its words. The files of a previous report in `folder` are
    replaced or deleted. All text is escaped, so it cannot contain markup.

    Args:
        folder: The output directory, which is created if necessary.
        title: The top-level heading.
        sections: The content of each section, by heading: a matplotlib figure, a DataFrame, a paragraph, or a list
            with at most one figure, at most one DataFrame and any number of paragraphs.
        intro: One or more paragraphs below the title.
        formats: The formats in which each figure is saved in addition to PNG: "pdf", "svg" or both.

    Returns:
        The path of `report.html`.

    Raises:
        InputError: If `sections` or `formats` is invalid, if `folder` contains training runs, or if a file that
            rnnlab did not write would be overwritten.

    Examples:
        >>> import pandas as pd
        >>> import rnnlab as rl
        >>> table = pd.DataFrame({"model": ["gru", "lstm"], "loss": [0.02, 0.01]})
        >>> path = rl.write_report("losses", "Adding task", {"Test loss": [table, "Both models converge."]})
        >>> path.name
        'report.html'
        >>> path.with_name("test-loss.csv").exists()
        True
    """
    if not isinstance(sections, Mapping):
        raise InputError(f"sections must be a dict from headings to content, got {type(sections).__name__}.")
    directory = Path(folder).expanduser()
    formats = convert_value("formats", formats, tuple[FigureFormat, ...])

    named_sections: dict[str, NamedSection] = {}
    for heading, content in sections.items():
        name = _make_file_stem(str(heading))
        while name in named_sections:
            name += DUPLICATE_STEM_SUFFIX
        items = content if isinstance(content, list | tuple) else [content]
        named_sections[name] = NamedSection(name, _build_section(str(heading), items))
    validate_report_directory(directory)
    return write_html_report(directory, title, named_sections.values(), intro=intro, formats=formats)


def _make_file_stem(heading: str) -> str:
    words = re.findall(r"\w+", heading.lower())
    stem = "-".join(words)[:MAX_STEM_LENGTH].strip("-")
    return stem or DEFAULT_STEM


def _build_section(heading: str, items: Sequence[object]) -> Section:
    figures = [item for item in items if isinstance(item, Figure)]
    tables = [item for item in items if isinstance(item, pd.DataFrame)]
    paragraphs = [item for item in items if isinstance(item, str)]
    has_unsupported_item = len(figures) + len(tables) + len(paragraphs) < len(items)
    if len(figures) > 1 or len(tables) > 1 or has_unsupported_item:
        type_names = ", ".join(type(item).__name__ for item in items)
        raise InputError(
            f"sections[{heading!r}] must contain only strings, at most one figure and at most one DataFrame, "
            f"got {type_names}."
        )

    figure = figures[0] if figures else None
    table = _flatten_table(tables[0]) if tables else None
    figure_data = getattr(figure, "data", None)  # Only the figures from `plot` have `data` and `caption`.
    return Section(
        heading=heading,
        caption=getattr(figure, "caption", ""),
        summary_lines=paragraphs,
        figure=figure,
        table=table,
        data=table if figure_data is None else figure_data,
        notes=[] if table is None else table.attrs.get(NOTES_ATTRIBUTE, []),
    )


def _flatten_table(table: pd.DataFrame) -> pd.DataFrame:
    """Join multi-level column names, and convert the index to columns unless it only numbers the rows."""
    if isinstance(table.columns, pd.MultiIndex):
        column_names = [" ".join(map(str, levels)).strip() for levels in table.columns]
        table = table.set_axis(column_names, axis=1)
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        index_names = [name or "" for name in table.index.names]
        table = table.reset_index(allow_duplicates=True, names=index_names)
    return table
