import pandas as pd
import pytest
from matplotlib.figure import Figure

import rnnlab as rl
from rnnlab.storage.constants import GENERATED_LIST_FILENAME

MARKUP = "<script>alert('&')</script>"
REPORT_FILENAMES = {"report.html", GENERATED_LIST_FILENAME}


def list_filenames(directory):
    return {path.name for path in directory.iterdir()}


def test_write_report_accepts_figures_tables_and_text(tmp_path):
    table = pd.DataFrame({"model": ["=a", "=a"], "loss": [1.0, 3.0]})
    sections = {
        "../Loss?": [Figure(), table.groupby("model").mean(), MARKUP],
        "loss": table,
        "?": "A paragraph.",
    }
    html = rl.write_report(str(tmp_path), "Title", sections, formats=["pdf"]).read_text()
    assert list_filenames(tmp_path) == REPORT_FILENAMES | {
        "loss.png",
        "loss.pdf",
        "loss.csv",
        "loss-again.csv",
    }
    assert (tmp_path / "loss.csv").read_text() == "model,loss\n'=a,2.0\n"
    assert "<script" not in html
    assert "A paragraph." in html


def test_write_report_rejects_two_figures_in_a_section(tmp_path):
    with pytest.raises(rl.InputError, match=r"sections\['Two'\] .* got Figure, Figure"):
        rl.write_report(tmp_path, "Title", {"Two": [Figure(), Figure()]})


def test_write_report_deletes_only_stale_generated_files(tmp_path):
    # The paragraphs imitate the file lists of the current and the legacy template.
    paragraphs = ["Files in the same directory: user.png", "Saved beside this page: user.png"]
    rl.write_report(tmp_path, "Title", {"Gates": Figure(), "Flow": Figure(), "Note": paragraphs})
    (tmp_path / "user.png").touch()
    rl.write_report(tmp_path, "Title", {"Flow": Figure()})
    assert list_filenames(tmp_path) == REPORT_FILENAMES | {"flow.png", "user.png"}


@pytest.mark.parametrize(
    ("filename", "expected_message"),
    [
        ("report.html", "is not listed in"),
        ("rnnlab.json", "training runs"),
        ("results.csv", "would overwrite"),
    ],
)
def test_write_report_does_not_overwrite_foreign_files(tmp_path, filename, expected_message):
    (tmp_path / filename).write_text("{}")
    with pytest.raises(rl.InputError, match=expected_message):
        rl.write_report(tmp_path, "Title", {"Results": pd.DataFrame({"a": [1]})})
    assert list_filenames(tmp_path) == {filename}


def test_write_report_preserves_index_and_multilevel_columns(tmp_path):
    table = pd.DataFrame({"model": ["a", "a"], "loss": [1.0, 3.0]})
    sections = {
        "Labeled": table.describe().head(2),
        "Multilevel": table.groupby("model").agg(["min", "max"]),
        "Numbered": table.tail(1),
    }
    rl.write_report(tmp_path, "Title", sections)
    assert (tmp_path / "labeled.csv").read_text() == ",loss\ncount,2.0\nmean,2.0\n"
    assert (tmp_path / "multilevel.csv").read_text() == "model,loss min,loss max\na,1.0,3.0\n"
    assert (tmp_path / "numbered.csv").read_text() == "model,loss\na,3.0\n"
