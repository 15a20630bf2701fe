"""The unpadded storage format of finite datasets."""

import numpy as np
from flax import struct
from jax import Array

HostOrDeviceArray = np.ndarray | Array


class PackedSequences(struct.PyTreeNode):
    """`N` sequences, concatenated without padding along one time axis of total length `S`.

    The fields have the same meaning as in `Batch`.

    Attributes:
        inputs: `[S, D]` features or `[S]` tokens.
        targets: `[S, ...]` with one target per time step, or `[N, ...]` with one per sequence.
        lengths: `[N]`, or None for a single stream.
        scored: The loss mask, `[S]` or `[N]` like `targets`.
        cues: Boolean `[S]`.
    """

    inputs: HostOrDeviceArray
    targets: HostOrDeviceArray
    lengths: HostOrDeviceArray | None = None
    scored: HostOrDeviceArray | None = None
    cues: HostOrDeviceArray | None = None
