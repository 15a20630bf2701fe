"""Conversion of recurrent models from torch, and from and to flax."""

from rnnlab.interop.flax_cells import from_flax, to_flax
from rnnlab.interop.torch_weights import from_torch
from rnnlab.interop.weight_files import load_weights

__all__ = ["from_flax", "from_torch", "load_weights", "to_flax"]
