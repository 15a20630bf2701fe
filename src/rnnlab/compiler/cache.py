"""The on-disk cache of compiled kernels, which concurrent processes can share."""

import contextlib
import hashlib
from collections.abc import Callable

from rnnlab.utils.errors import InputError
from rnnlab.utils.files import write_atomically
from rnnlab.utils.system import get_cache_directory

CACHE_SUBDIRECTORY = "kernels"
CHECKSUM_BYTES = hashlib.sha256().digest_size


def compute_cache_key(*inputs: object) -> str:
    """Return a digest of the `repr` of `inputs`, which must include everything that affects the compiled code."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def load_or_compile(key: str, compile_kernel: Callable[[], bytes]) -> bytes:
    """Return the code stored under `key`. If it is missing or corrupt, call `compile_kernel` and store the result.

    Each file starts with a checksum of its key and its code, so corrupt code is never executed.
    """
    path = get_cache_directory(CACHE_SUBDIRECTORY) / key
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        code = content[CHECKSUM_BYTES:]
        if content[:CHECKSUM_BYTES] == _compute_checksum(key, code):
            return code
    code = compile_kernel()
    with contextlib.suppress(InputError):  # an unwritable cache only costs compilation time
        write_atomically(path, _compute_checksum(key, code) + code)
    return code


def _compute_checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
