"""Tests of dataset downloads, against an HTTP server on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import rnnlab as rl
from rnnlab.tasks.readers.downloads import DATASETS

CONTENT = b"to be or not to be\n" * 10
POLL_INTERVAL_SECONDS = 0.01


class DatasetRequestHandler(BaseHTTPRequestHandler):
    """Responds with `server.content`, or with 404 if that is empty."""

    def do_GET(self):
        self.server.request_count += 1
        self.send_response(200 if self.server.content else 404)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Replace the host of the dataset `tinyshakespeare` with a local server."""
    with HTTPServer(("127.0.0.1", 0), DatasetRequestHandler) as server:
        server.content = CONTENT
        server.request_count = 0
        threading.Thread(target=server.serve_forever, args=(POLL_INTERVAL_SECONDS,), daemon=True).start()
        local_dataset = DATASETS["tinyshakespeare"]._replace(
            url=f"http://127.0.0.1:{server.server_port}/input.txt", sha256=hashlib.sha256(CONTENT).hexdigest()
        )
        monkeypatch.setitem(DATASETS, "tinyshakespeare", local_dataset)
        monkeypatch.setenv("RNNLAB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_fetch_dataset_downloads_again_only_if_cache_is_corrupt(server, tmp_path):
    expected_fingerprint = rl.tasks.text("tinyshakespeare").fingerprint
    assert rl.tasks.text().fingerprint == expected_fingerprint
    assert server.request_count == 1

    (tmp_path / "data" / "tinyshakespeare.txt").write_bytes(CONTENT[:100])
    assert rl.tasks.text().fingerprint == expected_fingerprint
    assert server.request_count == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [(CONTENT.upper(), "SHA-256"), (b"", "HTTPError")],
    ids=["wrong_digest", "not_found"],
)
def test_failed_download_leaves_cache_empty_and_names_data_file(server, tmp_path, content, cause):
    server.content = content
    with pytest.raises(rl.InputError, match=f"{cause}.*--data tinyshakespeare.txt"):
        rl.tasks.text()
    assert not list((tmp_path / "data").iterdir())


def test_connection_error_names_data_file(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(rl.InputError, match="ConnectionError.*--data tinyshakespeare.txt"):
        rl.tasks.text()
