"""Experiment directories: manifests, run records, checkpoints and the results table."""

from rnnlab.storage.experiment_directory import ExperimentDirectory

__all__ = ["ExperimentDirectory"]
