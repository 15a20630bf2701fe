"""Execution of a cell or a network over a batch of sequences."""

from rnnlab.execution.unrolling import Recording, unroll, watch

__all__ = ["Recording", "unroll", "watch"]
