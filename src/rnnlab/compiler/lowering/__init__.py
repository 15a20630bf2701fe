"""Lowering of jaxpr equations to the kernel IR."""
