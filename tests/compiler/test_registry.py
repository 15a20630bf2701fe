"""Tests of the back-end registry."""

import subprocess
import sys

import pytest

from rnnlab.compiler.errors import UnsupportedError
from rnnlab.compiler.registry import BACKEND_LOADERS, load_backend
from rnnlab.tracing.adjoint import LOWERING_PLATFORMS


def test_backends_implement_same_primitives_on_known_platforms():
    backends = [load_backend(platform) for platform in BACKEND_LOADERS]
    for backend in backends:
        assert backend.lowering_platform in LOWERING_PLATFORMS
        assert set(backend.primitives) == set(backends[0].primitives)


def test_platform_without_backend_is_unsupported():
    with pytest.raises(UnsupportedError, match="the platform 'tpu'"):
        load_backend("tpu")


def test_importing_engines_imports_no_backend():
    script = "import sys, rnnlab.engines; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"rnnlab.compiler.cpu", "rnnlab.compiler.mosaic", "llvmlite"}.isdisjoint(output.split())
