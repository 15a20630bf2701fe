"""Training runs, from their settings to their parameters and result. This package writes no files."""

from rnnlab.training.resolver import RunResolver, resolve_run
from rnnlab.training.run import Run

__all__ = ["Run", "RunResolver", "resolve_run"]
