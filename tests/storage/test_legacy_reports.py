"""Directories that predate the generated list are migrated from their HTML report."""

import shutil

import pytest

from rnnlab.storage.generated_files import read_generated_filenames, write_generated_files
from rnnlab.storage.legacy_reports import LEGACY_SIGNATURE, find_legacy_generated_files
from rnnlab.utils.errors import InputError
from tests.storage.format1.write_fixtures import FIXTURE_DIRECTORY, REPORT_NAMES


def format_file_list(filenames):
    return f'<p class="note">Saved beside this page: {", ".join(filenames)}</p>\n</section>'


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_legacy_report_lists_itself_and_its_files(name):
    directory = FIXTURE_DIRECTORY / name
    filenames = find_legacy_generated_files(directory)
    expected = {path.name for path in directory.glob("*.csv")} - {"results.csv"} | {"report.html"}
    # The fixtures omit the images.
    assert {filename for filename in filenames if not filename.endswith(".png")} == expected
    assert any(filename.endswith(".png") for filename in filenames)


def test_html_without_signature_lists_nothing(tmp_path):
    (tmp_path / "report.html").write_text(format_file_list(["a.png"]))
    assert find_legacy_generated_files(tmp_path) == set()


def test_legacy_report_lists_only_plain_figure_and_table_names(tmp_path):
    file_list = format_file_list(["a.png", "../b.png", "rnnlab.json"])
    (tmp_path / "report.html").write_text(LEGACY_SIGNATURE + file_list)
    assert find_legacy_generated_files(tmp_path) == {"report.html", "a.png"}


def test_legacy_experiment_does_not_overwrite_file_that_its_report_omits(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "comparison", tmp_path / "comparison")
    (directory / "horizon.csv").write_text("foreign")
    with pytest.raises(InputError, match="horizon.csv that this command would overwrite"):
        write_generated_files(directory, {"horizon.csv": b"generated"})
    assert (directory / "horizon.csv").read_text() == "foreign"


def test_legacy_report_written_after_the_list_extends_it(tmp_path):
    write_generated_files(tmp_path, {"report.html": b"current", "a.png": b"current"})
    (tmp_path / "report.html").write_text(LEGACY_SIGNATURE + format_file_list(["b.png"]))
    (tmp_path / "b.png").write_text("legacy")
    assert read_generated_filenames(tmp_path) == {"report.html", "a.png", "b.png"}


def test_legacy_experiment_without_report_can_replace_its_tables(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "horizon", tmp_path / "horizon")
    assert (directory / "summary.csv").exists()
    write_generated_files(directory, {"summary.csv": b"replaced"})
    assert (directory / "summary.csv").read_bytes() == b"replaced"
    assert read_generated_filenames(directory) == {"summary.csv"}
    assert (directory / "horizon.csv").exists()  # Nothing lists it, so it is not deleted.
