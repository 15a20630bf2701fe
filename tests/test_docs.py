"""The manual's Python examples run, and its relative links resolve."""

import re
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGE_PATHS = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


def extract_examples(page_path):
    page_text = page_path.read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", page_text, flags=re.DOTALL | re.MULTILINE)


def list_heading_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page_path", list(filter(extract_examples, PAGE_PATHS)), ids=lambda path: path.name)
def test_examples_run(page_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example_number, example in enumerate(extract_examples(page_path), start=1):
        exec(compile(example, f"{page_path.name}, example {example_number}", "exec"), namespace)


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page_path.read_text(encoding="utf-8")):
        relative_path, _, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), link
        if anchor:
            assert anchor in list_heading_anchors(target_path), link
