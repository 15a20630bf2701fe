"""Migration of directories that were written before the list of generated files existed.

In those directories the HTML report itself names the files that were saved with it. The markup below is frozen:
it describes reports on disk, not the current template.
"""

import re
from pathlib import Path

from rnnlab.storage.constants import REPORT_FILENAME

LEGACY_SIGNATURE = "Wide figures and tables scroll sideways."
LEGACY_FILE_LIST_PATTERN = re.compile(r'<p class="note">Saved beside this page: (.*)</p>\n</section>')
LEGACY_FILENAME_PATTERN = re.compile(r"[\w-]+\.(png|csv|pdf|svg)")


def find_legacy_generated_files(directory: Path) -> set[str]:
    """Return the names of a legacy report and its files, or an empty set if `directory` has no such report."""
    report_path = directory / REPORT_FILENAME
    if not report_path.is_file():
        return set()
    html = report_path.read_text(encoding="utf-8", errors="replace")
    if LEGACY_SIGNATURE not in html:
        return set()
    filenames = {REPORT_FILENAME}
    for file_list in LEGACY_FILE_LIST_PATTERN.findall(html):
        filenames.update(filter(LEGACY_FILENAME_PATTERN.fullmatch, file_list.split(", ")))
    return filenames
