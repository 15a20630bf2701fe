"""Tests of the on-disk kernel cache. tests/compiler/cpu/test_native.py tests it with real machine code."""

from rnnlab.compiler.cache import load_or_compile


def test_entry_copied_to_another_key_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNLAB_CACHE", str(tmp_path))
    assert load_or_compile("first", lambda: b"first code") == b"first code"
    assert load_or_compile("first", lambda: b"unused") == b"first code"
    (tmp_path / "kernels/second").write_bytes((tmp_path / "kernels/first").read_bytes())
    assert load_or_compile("second", lambda: b"second code") == b"second code"
