"""Process-wide settings that the commands apply and the Python API does not."""

import atexit
import gc
import os
import warnings

from rnnlab.utils.system import get_cache_directory

GC_THRESHOLD = 50_000


def configure_jax() -> None:
    """Import JAX, enable its persistent compilation cache, and reduce garbage collection."""
    # Importing and tracing allocate many objects and little garbage, and a collection at exit only delays the exit.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory("xla")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A cache entry that cannot be read or written costs only a recompilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
