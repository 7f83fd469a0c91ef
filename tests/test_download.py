"""Against a server on loopback."""

import hashlib
import io
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow.parquet
import pytest

import dn2a
from dn2a import DN2AError
from dn2a.benchmark.datasets.catalogue import CATALOGUE, Entry, Remote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.headers["Range"])
        start = int(self.headers["Range"][6:-1]) if server.ranges else 0
        self.send_response(206 if server.ranges else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start : server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def offer(name, content, checksum=None):
        server.content, server.cut, server.ranges, server.asked = content, None, True, []
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        remote = Remote(url, f"md5:{checksum or hashlib.md5(content).hexdigest()}")
        monkeypatch.setitem(CATALOGUE, "local", Entry("For research only.", [remote]))
        return server

    yield offer
    server.shutdown()
    server.server_close()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_goes_on(serve, tmp_path, caplog, ranges):
    caplog.set_level("INFO", "dn2a")
    data = os.urandom(300_000)
    server = serve("real.zip", zipped({"real/bee/1.jpg": data}))
    server.cut, server.ranges = 2**17, ranges
    with pytest.raises(DN2AError, match="resumes"):
        dn2a.download("local", tmp_path)
    server.cut = None
    for _ in range(2):
        dn2a.download("local", tmp_path)
    assert server.asked == ["bytes=0-", f"bytes={2**17}-"]
    assert (tmp_path / "real/bee/1.jpg").read_bytes() == data
    assert "For research only." in caplog.text


def test_a_wrong_checksum_unpacks_nothing(serve, tmp_path):
    serve("real.zip", zipped({"real/1.jpg": b"x"}), checksum="0" * 32)
    with pytest.raises(DN2AError, match="checksum"):
        dn2a.download("local", tmp_path)
    assert [file.name for file in tmp_path.glob("[!.]*")] == ["download.json"]


def test_an_archive_cannot_write_outside_its_folder(serve, tmp_path):
    serve("real.zip", zipped({"fine.jpg": b"x", "../outside.jpg": b"x"}))
    with pytest.raises(DN2AError, match="leads out"):
        dn2a.download("local", tmp_path / "data")
    assert not list(tmp_path.rglob("*.jpg"))


def test_pacs_parquet_becomes_folders(serve, tmp_path):
    rows = [
        {"image": {"bytes": b"x", "path": "1.png"}, "domain": "sketch", "label": n} for n in (0, 6)
    ]
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    serve("train.parquet", content.getvalue())
    assert dn2a.read_data(dn2a.download("local", tmp_path)).classes == ["dog", "person"]
