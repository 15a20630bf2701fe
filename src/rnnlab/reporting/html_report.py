"""Writing a report: one self-contained HTML file, with each figure and its data also saved as separate files."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

from rnnlab.config.flow import FigureFormat
from rnnlab.reporting.figures.figure import encode_figure
from rnnlab.reporting.formatting import format_value
from rnnlab.reporting.section import NamedSection, Section
from rnnlab.storage.constants import REPORT_FILENAME
from rnnlab.storage.generated_files import write_generated_files
from rnnlab.utils.files import format_csv

TEMPLATE_FILENAME = "page.html"


class _TableColumn(NamedTuple):
    name: str
    is_numeric: bool


@dataclass(frozen=True)
class _RenderedSection:
    """A section with its files encoded and its table cells formatted, as the template reads it."""

    name: str
    content: Section
    files: dict[str, bytes]
    png_base64: str
    columns: list[_TableColumn]
    rows: list[list[str]]


def write_html_report(
    directory: Path,
    title: str,
    sections: Iterable[NamedSection],
    *,
    intro: str | Sequence[str] = (),
    formats: Sequence[FigureFormat] = (),
) -> Path:
    """Write `report.html`, with `NAME.png` and `NAME.csv` for each section, and return the report's path.

    The files of a previous report in `directory` are replaced or deleted.

    Args:
        directory: The output directory.
        title: The top-level heading.
        sections: The sections in order.
        intro: One or more paragraphs below the title.
        formats: The formats in which each figure is saved in addition to PNG.
    """
    rendered_sections = [_render_section(name, section, formats) for name, section in sections]
    paragraphs = [intro] if isinstance(intro, str) else intro
    html = _load_template().render(title=title, intro=paragraphs, sections=rendered_sections)
    files = {REPORT_FILENAME: html.encode()}
    for rendered_section in rendered_sections:
        files.update(rendered_section.files)
    write_generated_files(directory, files)
    return directory / REPORT_FILENAME


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rnnlab.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(TEMPLATE_FILENAME)


def _render_section(name: str, section: Section, formats: Sequence[FigureFormat]) -> _RenderedSection:
    files = {}
    if section.figure is not None:
        for file_format in ("png", *formats):
            files[f"{name}.{file_format}"] = encode_figure(section.figure, file_format)
    if section.data is not None:
        files[f"{name}.csv"] = format_csv(pd.DataFrame(section.data)).encode()

    table = pd.DataFrame(section.table)
    columns = []
    for column_name, dtype in table.dtypes.items():
        columns.append(_TableColumn(column_name, pd.api.types.is_numeric_dtype(dtype)))
    return _RenderedSection(
        name=name,
        content=section,
        files=files,
        png_base64=base64.b64encode(files.get(f"{name}.png", b"")).decode(),
        columns=columns,
        rows=[list(map(format_value, row)) for row in table.itertuples(index=False)],
    )
