"""Downloading, against a stand-in for the Hub on the loopback address."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.pictures import album

COMMIT = "a" * 40


@pytest.fixture
def hub(base):
    files = {path.name: path.read_bytes() for path in base.iterdir()} | {"pytorch_model.bin": b"a pickle"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(path := self.path.partition("?")[0])
            if server.down:
                return  # the connection closes with no answer
            if "/tree/" in path:
                listed = [
                    {"type": "file", "path": n, "size": len(b), "oid": COMMIT} for n, b in files.items()
                ]
                body = json.dumps(listed).encode()
            elif path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "some/base", "sha": COMMIT, "siblings": siblings}).encode()
            else:
                body = files[path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.down = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_first_run_needs_the_network_and_later_ones_never_touch_it(hub, run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["model"]["base"] = "some/base"
    config["base"]["megabytes"] = 1234
    (folder / "config.json").write_text(json.dumps(config))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_HOME": str(tmp_path / "home"),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "no_proxy": "127.0.0.1",
    }

    def tell(down):
        hub.asked = []
        hub.down = down
        arguments = [sys.executable, "-m", "taleframe", "tell", *album(tmp_path, 1), "--model", folder]
        return subprocess.run(arguments, env=environment, capture_output=True, encoding="utf-8")

    failed = tell(down=True)
    (line,) = failed.stderr.splitlines()
    assert failed.returncode == 1 and "some/base (1,234 MB)" in line and "set --base to a local copy" in line

    first = tell(down=False)
    assert first.returncode == 0 and "Downloading some/base (0 MB)" in first.stderr and "100%" in first.stderr
    assert not [path for path in hub.asked if path.endswith(".bin")]

    offline = tell(down=True)
    assert (offline.stdout, offline.stderr, hub.asked) == (first.stdout, "", [])
