"""Leaves work half done with the released code, which must be first on the path. It takes a JSON plan."""

import json
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from fastapi.testclient import TestClient

import taleframe
from taleframe.training import checkpoint
from taleframe.web import rating, server


@contextmanager
def interrupted(after):
    """Stop as Ctrl-C would, when so many checkpoints have been saved."""
    save = checkpoint.save
    saved = []

    def save_and_count(*given):
        saved.append(save(*given))
        if len(saved) == after:
            raise KeyboardInterrupt

    with patch.object(checkpoint, "save", save_and_count), suppress(KeyboardInterrupt):
        yield


def rate(study, steps):
    hosts = server.Reach.of("127.0.0.1", ())
    with rating.opened(study, hosts, 1800) as app:
        client = TestClient(app, "http://127.0.0.1")
        page = client.post("/api/visit", json={"participant": "ann", "consent": True}).json()
        for _ in range(steps):
            answer = {"key": page["key"], "step": page["step"], "scores": plan["scores"]}
            page = client.post("/api/rate", json=answer).json()
    return page


plan = json.loads(sys.argv[1])
assert Path(taleframe.__file__).is_relative_to(plan["source"])
for job in plan["jobs"]:
    function = getattr(taleframe, job["function"])
    function(job["what"], out=f"whole/{job['name']}", **job["arguments"])
    with interrupted(job["checkpoints"]):
        function(job["what"], out=f"half/{job['name']}", **job["arguments"])
taleframe.generate("whole/vlm", data=plan["data"], out="whole/told.jsonl", device="cpu")
with (
    patch("taleframe.storytellers.generation.write_atomically", side_effect=KeyboardInterrupt),
    suppress(KeyboardInterrupt),
):
    taleframe.generate("whole/vlm", data=plan["data"], out="half/told.jsonl", device="cpu", limit=4)
rate(Path("whole/study"), plan["steps"])
Path("next-page.json").write_text(json.dumps(rate(Path("half/study"), plan["steps"] - 2)))
