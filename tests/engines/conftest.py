"""Fixtures for the tests of the engines package."""

from tests.engines.helpers import sample_normal  # noqa: F401
