"""Chat servers on loopback: a fake one that follows a script, and llama.cpp's own.

To run llama.cpp's by hand, on a folder that benchmarks/to_gguf.py wrote:
python tests/support/chat_server.py FOLDER [--port 8080] [--threads 2] [--context 4096] [--key KEY]
"""

import argparse
import json
import select
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PATIENCE = 20  # seconds that a test waits for something that should happen at once


class FakeServer(ThreadingHTTPServer):
    """Answers each chat request with the next step of `script`, and with a good reply once that is empty.

    A step is a function of the request's handler, such as those that `says`, `fails` and `hangs` return.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = ["tiny"]
        self.script = []
        self.models_script = []
        self.headers = []
        self.bodies = []
        self.written = 0
        self.waiting = threading.Event()
        self.hung_up = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        listing = responds(200, {"data": [{"id": name} for name in self.server.models]})
        self.follow(self.server.models_script, listing, "/v1/models")

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.bodies.append(self.body)
        self.follow(self.server.script, good, "/v1/chat/completions")

    def follow(self, script, otherwise, path):
        step = script.pop(0) if script else otherwise
        with suppress(ConnectionError):
            (step if self.path == path else responds(404, "404 page not found"))(self)

    def begin(self, status=200, kind="text/event-stream", headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, value):
        self.wfile.write(f"data: {json.dumps(value)}\n\n".encode())

    def delta(self, finish=None, **delta):
        self.event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def log_message(self, *_):
        pass


def prompt_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def part(number):
    """A passage for each number, with no digit for the checks to take as invented."""
    return f"Then came part {str(number).translate(str.maketrans('0123456789', 'abcdefghij'))}."


def good(handler):
    """Answers with the fields that the prompt names, and numbers the passages across requests."""
    prompt = prompt_of(handler.body)
    fields = {}
    while f'"passage_{len(fields) + 1}"' in prompt:
        handler.server.written += 1
        fields[f"passage_{len(fields) + 1}"] = part(handler.server.written)
    says(json.dumps(fields | ({"topic": "A day out"} if '"topic"' in prompt else {})))(handler)


def says(text, finish="stop", then=None, **first_delta):
    """Streams a text. With `then`, that step takes the place of the stream's end."""

    def step(handler):
        handler.begin()
        handler.delta(role="assistant", content=None, **first_delta)
        for start in range(0, len(text), 7):
            handler.delta(content=text[start : start + 7])
        if then:
            then(handler)
        else:
            handler.delta(finish)
            handler.event({"choices": [], "usage": {}})
            handler.wfile.write(b"data: [DONE]\n\n")

    return step


def responds(status, body, **headers):
    def step(handler):
        kind = "text/html" if isinstance(body, str) else "application/json"
        handler.begin(status, kind, {name.replace("_", "-"): value for name, value in headers.items()})
        handler.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    return step


def fails(status, message, **headers):
    return responds(status, {"error": {"message": message, "code": status}}, **headers)


def hangs(handler):
    """Sends nothing more, and notes when the client closes the connection."""
    handler.server.waiting.set()
    if select.select([handler.connection], [], [], PATIENCE)[0]:
        handler.server.hung_up.set()


def drops(handler):
    """Closes the connection."""


@contextmanager
def fake_server():
    with FakeServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def llama_server(folder, *options):
    """Runs llama.cpp's server in another process, on a free port, and yields its address."""
    command = [sys.executable, __file__, folder, "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next((line.strip() for line in process.stdout if line.startswith("http://")), None)
            assert address, "llama.cpp's server did not start"
            yield address
        finally:
            process.kill()


if __name__ == "__main__":
    import xllamacpp

    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--key")
    options = parser.parse_args()
    settings = xllamacpp.CommonParams()
    settings.model.path = str(options.folder / "language.gguf")
    if (options.folder / "vision.gguf").exists():
        settings.mmproj.path = str(options.folder / "vision.gguf")
    settings.model_alias = {options.folder.resolve().name}
    settings.hostnames = ["127.0.0.1"]
    settings.port = options.port
    settings.api_keys = [options.key] if options.key else []
    settings.n_ctx = options.context
    settings.n_parallel = 1
    settings.cpuparams.n_threads = options.threads
    settings.cpuparams_batch.n_threads = options.threads
    settings.warmup = False
    settings.verbosity = 1
    server = xllamacpp.Server(settings)
    print(server.listening_address, flush=True)
    threading.Event().wait()
