"""The back end for Hopper GPUs, which runs a loop's recurrence in a Pallas Mosaic GPU kernel.

`tiles` partitions the recurrence into tensor-core tiles, `kernel` runs them in a time loop, and `sequence_ops`
computes the prologue and the epilogue in XLA. `backend` connects them.
"""
