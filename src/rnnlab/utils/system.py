"""The CPU cores and the cache directory available to this process."""

import os
from pathlib import Path

import platformdirs


def count_available_cores() -> int:
    """Count the cores in this process's affinity mask, which a cluster scheduler may have restricted."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of `$RNNLAB_CACHE`, or of the user cache, without creating it."""
    cache_root = os.environ.get("RNNLAB_CACHE") or platformdirs.user_cache_dir("rnnlab")
    return Path(cache_root) / name
