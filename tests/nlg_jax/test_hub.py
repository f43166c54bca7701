import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "weights.bin": b"a pickle"}


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self.path.partition("?")[0]
        if "/resolve/" in path:
            body = FILES[path.rpartition("/")[2]]
        elif "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in FILES.items()
            ]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps({"id": "owner/model", "sha": COMMIT}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def mirror():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as served:
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_only_the_wanted_files_are_fetched_from_a_mirror_with_an_endless_timeout(mirror, tmp_path):
    settings = {
        "HF_ENDPOINT": mirror,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
    }
    script = "from nlg_jax import hub; print(hub.download('owner/model', ('*.json',)))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)
    assert {path.name: path.read_bytes() for path in Path(printed.strip()).iterdir()} == {
        "config.json": b"{}"
    }
