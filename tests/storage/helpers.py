"""Helpers shared by the storage tests."""

import errno
import os


def read_run_files(directory):
    contents = {path: path.read_bytes() for path in directory.glob("runs/*/*")}
    assert contents
    return contents


def fill_disk_after(monkeypatch, write_count):
    """Let `write_count` atomic writes succeed, and fail all later ones with ENOSPC."""
    remaining_writes = iter(range(write_count))

    def sync_file(descriptor):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync_file)
