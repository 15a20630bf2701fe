import base64
import re

from rnnlab.reporting.figures.panels import create_panels
from rnnlab.reporting.html_report import write_html_report
from rnnlab.reporting.section import NamedSection, Section
from rnnlab.storage.constants import GENERATED_LIST_FILENAME

MARKUP = "<script>alert('&')</script>"


def test_report_is_self_contained_and_escapes_all_text(tmp_path):
    with create_panels(1) as (figure, _):
        pass
    section = Section(
        heading=MARKUP,
        caption=MARKUP,
        summary_lines=[MARKUP],
        figure=figure,
        table=[{MARKUP: MARKUP}],
        data={"model": ["=1+1"], "x": [-2]},
        notes=[MARKUP],
    )
    report_path = write_html_report(
        tmp_path, MARKUP, [NamedSection("loss", section)], intro=MARKUP, formats=["svg"]
    )

    html = report_path.read_text()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 10
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="([^"]*)', html))
    embedded_png = base64.b64decode(re.search(r'base64,([^"]*)', html)[1])
    assert embedded_png == (tmp_path / "loss.png").read_bytes()
    assert (tmp_path / "loss.csv").read_text() == "model,x\n'=1+1,-2\n"
    expected_filenames = {GENERATED_LIST_FILENAME, "report.html", "loss.png", "loss.svg", "loss.csv"}
    assert {path.name for path in tmp_path.iterdir()} == expected_filenames
