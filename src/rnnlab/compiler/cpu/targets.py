"""The processor for which code is generated."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from rnnlab.compiler.errors import UnsupportedError

FLOAT_BYTES = 4
POINTER_BYTES = 8
CACHE_LINE_BYTES = 64  # also the size of the widest vector register


class Target(NamedTuple):
    """A processor, described by LLVM's target triple, CPU name and comma-separated feature flags."""

    triple: str
    cpu: str
    features: str

    @property
    def is_x86(self) -> bool:
        """Whether the architecture is x86-64. The only other one is AArch64."""
        return self.triple.startswith("x86_64")

    @property
    def lane_count(self) -> int:
        """The number of float32 elements in a vector register."""
        features = self.features.split(",")
        if "+avx512f" in features:
            return 16
        if "+avx" in features:
            return 8
        return 4

    @property
    def register_count(self) -> int:
        """The number of vector registers."""
        return 16 if self.is_x86 and self.lane_count < 16 else 32


@functools.cache
def detect_host_target() -> Target:
    """Return the processor that runs this process, or raise `UnsupportedError` if no code can be generated for it."""
    triple = llvm.get_process_triple()
    if not triple.startswith(("x86_64", "aarch64", "arm64")) or "windows" in triple:
        raise UnsupportedError(f"the target triple {triple!r}")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
