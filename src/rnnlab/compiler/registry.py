"""The back end for each platform. A back end is slow to import, so each is imported when it is first used."""

from collections.abc import Callable, Mapping

from rnnlab.compiler.backend import Backend
from rnnlab.compiler.errors import UnsupportedError


def _load_cpu_backend() -> Backend:
    from rnnlab.compiler.cpu.backend import CpuBackend

    return CpuBackend()


def _load_mosaic_backend() -> Backend:
    from rnnlab.compiler.mosaic.backend import MosaicBackend

    return MosaicBackend()


# The keys are values of `get_platform()`.
BACKEND_LOADERS: Mapping[str, Callable[[], Backend]] = {
    "cpu": _load_cpu_backend,
    "gpu": _load_mosaic_backend,
}


def load_backend(platform: str) -> Backend:
    """Return the back end for `platform`.

    Raises:
        UnsupportedError: If `platform` has no back end, or its back end does not support the local devices.
    """
    if platform not in BACKEND_LOADERS:
        raise UnsupportedError(f"the platform {platform!r}")
    backend = BACKEND_LOADERS[platform]()
    backend.validate_device()
    return backend
