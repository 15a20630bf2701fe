"""Tests of compiling and loading machine code through the on-disk cache."""

import os
import subprocess
import sys
from unittest import mock

import pytest

from rnnlab.compiler.cpu import native
from rnnlab.compiler.cpu.targets import detect_host_target

SOURCE = "define i32 @get_number() { ret i32 42 }"

LOADING_SCRIPT = """
import ctypes
from rnnlab.compiler.cpu import native, targets

for number in range(30):
    source = f"define i32 @get_number() {{ ret i32 {number} }}"
    address = native.load_function(source, targets.detect_host_target(), "get_number", {})
    assert ctypes.CFUNCTYPE(ctypes.c_int32)(address.value)() == number
"""


@pytest.fixture
def compile_spy(tmp_path, monkeypatch):
    """Use an empty cache, and return a mock that counts the compilations."""
    monkeypatch.setenv("RNNLAB_CACHE", str(tmp_path))
    spy = mock.Mock(wraps=native.compile_object_code)
    monkeypatch.setattr(native, "compile_object_code", spy)
    return spy


def test_cache_key_depends_on_source_and_target(compile_spy):
    host = detect_host_target()
    code = native.get_object_code(SOURCE, host)
    assert native.get_object_code(SOURCE, host) == code
    assert compile_spy.call_count == 1
    assert native.get_object_code(SOURCE.replace("42", "43"), host) != code
    native.get_object_code(SOURCE, host._replace(features=""))
    assert compile_spy.call_count == 3


@pytest.mark.parametrize(
    "corrupt_content",
    [lambda content: b"", lambda content: content[:-9], lambda content: content[:-1] + b"?"],
    ids=["empty", "truncated", "modified"],
)
def test_corrupt_cache_entry_is_recompiled_once(corrupt_content, compile_spy, tmp_path):
    host = detect_host_target()
    code = native.get_object_code(SOURCE, host)
    [path] = (tmp_path / "kernels").iterdir()
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert native.get_object_code(SOURCE, host) == code
    assert native.get_object_code(SOURCE, host) == code
    assert compile_spy.call_count == 2


def test_unwritable_cache_does_not_prevent_compilation(compile_spy, tmp_path):
    (tmp_path / "kernels").write_text("a regular file at the path of the cache directory")
    host = detect_host_target()
    assert native.get_object_code(SOURCE, host) == native.compile_object_code(SOURCE, host)


def test_concurrent_processes_share_cache(tmp_path):
    environment = {**os.environ, "RNNLAB_CACHE": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, "-c", LOADING_SCRIPT], env=environment) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert len(list((tmp_path / "kernels").iterdir())) == 30
