"""Fixtures shared by the sweep tests."""

import pytest


@pytest.fixture(autouse=True)
def skip_reports(no_figures):
    """No test in this package reads a report."""
