"""The data fingerprint, which is part of a run's id."""

import hashlib
import json

import numpy as np

FINGERPRINT_LENGTH = 16


def compute_fingerprint(*values: object) -> str:
    """Hash arrays and JSON values. Callers pass decoded content, so the file format has no effect."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()[:FINGERPRINT_LENGTH]
