"""Fixtures for the tests of the compiler package."""

from tests.engines.helpers import sample_normal  # noqa: F401
