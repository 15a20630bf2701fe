"""Experiments of many runs: search spaces, searches, scheduling, executors and statistics."""
