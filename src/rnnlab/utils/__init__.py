"""Utilities for errors, files, formatting, JIT options and pytrees, which every package may import."""
