"""Tracing of a step function into a flat program, and the analyses and transformations of that program."""
