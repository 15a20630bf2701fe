"""Correctness checks and benchmarks of the engines on a GPU."""
