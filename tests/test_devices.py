"""A GPU that is present but fails. The meta device stands in for it."""

import pytest
import torch
from support.data import read_rows
from support.models import flags, overrides
from support.pictures import album

from taleframe.runtime import devices
from taleframe.runtime.devices import Runtime
from taleframe.storytellers.vlm.storyteller import Vlm

FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nMore advice.")


@pytest.fixture
def full_gpu(monkeypatch):
    """It passes the first check, and has no room for a model."""
    working = devices._working_device
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        devices, "_working_device", lambda name: working(name) if name == "cpu" else torch.device("meta")
    )
    for name in ("create", "restore"):

        def limited(*arguments, make=getattr(Vlm, name)):  # noqa: B008
            if any(isinstance(each, Runtime) and each.device.type == "meta" for each in arguments):
                raise FULL
            return make(*arguments)

        monkeypatch.setattr(Vlm, name, limited)


def test_auto_passes_over_a_gpu_that_does_not_work(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_RANK", "99")  # no machine has that GPU
    assert Runtime.choose("auto", "auto", has_int8=True) == Runtime(torch.device("cpu"), "int8")
    assert "cuda:99" in caplog.text and "Carrying on with the CPU" in caplog.text


def test_auto_never_takes_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert Runtime.choose().device.type == "cpu"


def test_out_of_memory_goes_on_with_the_cpu(command, run, base, data, tmp_path, full_gpu, monkeypatch):
    told = command("tell", *album(tmp_path, 2), "--model", run)
    assert len(told.out.splitlines()) == 2 and "out of memory" in told.err and "with the CPU" in told.err
    assert command("generate", "--model", run, "--data", data, "-o", tmp_path / "told.jsonl").status == 0
    assert read_rows(tmp_path / "told.jsonl")[0]["made_with"]["device"] == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", iter([True, *[False] * 999]).__next__)  # torch asks too
    trained = command("train", "vlm", "--data", data, "--out", tmp_path / "run", *flags(overrides(base)))
    assert trained.status == 0 and "with the CPU" in trained.err


def test_a_named_device_that_fails_is_one_line(command, run, tmp_path, full_gpu):
    result = command("tell", *album(tmp_path, 1), "--model", run, "--device", "cuda")
    assert result.refused("out of memory", "set --device to cpu")


def test_a_bug_is_not_taken_for_a_failed_device():
    runtime = Runtime(torch.device("meta"), "float32", fallback=Runtime.choose("cpu"))
    with pytest.raises(RuntimeError, match="size"):
        runtime.run(lambda own: torch.ones(2) + torch.ones(2 + (own is runtime)))
