"""Two processes, slices of a batch and recomputed activations all give what one plain process gives."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from support import models, prefix_models, tarn_models
from support.data import read_rows, stories_file
from support.pictures import cut

from taleframe.cli import main
from taleframe.storytellers.folder import ModelFolder

SCRIPT = Path(__file__).parent / "support" / "launched.py"
KINDS = ["vlm", "prefix", "tarn"]


@pytest.fixture(scope="module")
def train(base, frozen, data, captioned):
    """A command, for recipes that draw no noise. Their last batches are smaller than two processes."""
    curriculum = {"train__epochs": 4, "data__contrast_from": 2, "train__batch_size": 17}
    recipes = {
        "vlm": ("vlm", data, models.overrides(base, epochs=2, batch_size=3)),
        "prefix": ("prefix-paper", captioned, prefix_models.tiny(frozen, model__layers=0, **curriculum)),
        "tarn": ("tarn-paper", data, tarn_models.tiny(frozen, model__dropout=0)),
    }

    def command(kind, out, **changes):
        recipe, stories, settings = recipes[kind]
        for table in ("train", "reinforce"):
            settings = settings | {f"{table}.{key}": value for key, value in changes.items()}
        return ["train", recipe, "--data", str(stories), "--out", str(out), *models.flags(settings)]

    return command


@pytest.fixture(scope="module")
def alone(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert not any(main(train(kind, folder / kind)) for kind in KINDS)
    return folder


@pytest.fixture(scope="module")
def generate(alone, tmp_path_factory):
    data = stories_file(tmp_path_factory.mktemp("to-tell"))
    cut(data.parent / "photos" / "3-1.jpg", 0.1)
    options = ["--data", str(data), "--decoder", "nucleus", "--batch-size", "2"]
    return lambda kind, out: ["generate", "--model", str(alone / kind), "-o", str(out), *options]


def launch(folder, commands, *options):
    (listed := folder / "commands.json").write_text(json.dumps(commands))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    return subprocess.run(
        [*launcher, *options, "--main_process_port", port, SCRIPT, listed],
        env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.fixture(scope="module")
def together(train, generate, tmp_path_factory):
    """The last command loses a process at step 4, and a program with an Accelerator reruns it."""
    folder = tmp_path_factory.mktemp("together")
    killed = train("prefix", folder / "killed", checkpoint_every=1)
    commands = [train(kind, folder / kind) for kind in KINDS]
    commands += [generate(kind, folder / f"{kind}.jsonl") for kind in KINDS]
    commands += [train("tarn", folder / "sliced", accumulate=3), ["probe", str(folder)]]
    ignored = ["--mixed_precision", "bf16", "--gradient_accumulation_steps", "4"]
    first = launch(folder, [*commands, ["kill", 4], killed], *ignored)
    assert first.returncode and (folder / "killed").exists(), first.stderr
    second = launch(folder, [["accelerator"], killed])
    assert not second.returncode, second.stderr
    (folder / "resumed.txt").write_text(second.stdout + second.stderr)
    return folder


def assert_same_run(ours, theirs):
    logs = [log.relative_to(theirs) for log in theirs.rglob("log.jsonl")]
    assert logs
    for log in logs:
        assert read_rows(ours / log) == [pytest.approx(row, abs=2e-4) for row in read_rows(theirs / log)]
    torch.testing.assert_close(
        *(ModelFolder.find(run).weights() for run in (ours, theirs)), atol=0.01, rtol=0
    )


@pytest.mark.parametrize("kind", KINDS)
def test_two_processes_have_the_losses_of_one(together, alone, kind):
    assert_same_run(together / kind, alone / kind)


def test_slices_of_one_example_leave_a_process_idle_and_change_no_loss(together, alone):
    assert_same_run(together / "sliced", alone / "tarn")


@pytest.fixture(params=[0, 1])
def probed(together, request):
    return json.loads((together / f"probe-{request.param}.json").read_text())


def test_processes_start_from_the_main_ones_weights_and_average_only_used_gradients(probed):
    assert probed["weights"] == [1, 1, 1]
    assert probed["gradients"] == [(0 + 3 * 4) / 2, None]


def test_accelerate_alone_passes_no_gradient_between_processes(probed):
    assert probed["gather_rows"] == 2  # 1 from each process's loss
    assert probed["gather"] < 2 and probed["reduce"] < 2


def test_accelerate_alone_would_average_over_slices_and_not_over_tokens(probed):
    assert probed["accumulate"] == (0 / 3 + 4 / 1) / 2  # over the tokens it is 4 / 4


def test_one_process_leaves_accelerates_global_state_to_the_program(train, tmp_path):
    assert not main(train("tarn", tmp_path))
    try:
        Accelerator(cpu=True, mixed_precision="bf16")
        with pytest.raises(ValueError, match="already been initialized"):  # so training must not make one
            Accelerator(cpu=True, mixed_precision="no")
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_a_single_process_needs_no_torch():
    script = """
import sys
from taleframe.runtime.processes import Processes
processes = Processes.launched()
processes.wait()
assert processes.map(list, "ab") == ["a", "b"] and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_that_covers_the_curriculum_and_the_contrastive_loss(alone):
    assert {"captions", "contrast"} <= {row["stage"] for row in read_rows(alone / "prefix" / "log.jsonl")}


@pytest.mark.parametrize("kind", KINDS)
def test_two_processes_tell_the_stories_of_one(together, generate, kind):
    main(generate(kind, together / f"{kind}-alone.jsonl"))
    told = read_rows(together / f"{kind}.jsonl")
    assert len(told) == 5 and told == read_rows(together / f"{kind}-alone.jsonl")


def test_after_one_process_is_killed_the_same_command_gives_the_same_run(together):
    said = (together / "resumed.txt").read_text()
    assert said.count("Carrying on from step 3") == 1
    for name in ("log.jsonl", "model.safetensors"):
        assert (together / "killed" / name).read_bytes() == (together / "prefix" / name).read_bytes()


def test_recomputing_draws_the_same_dropout_and_may_be_turned_on_later(train, tmp_path):
    for name, recompute in (("plain", False), ("recomputed", True), ("plain", True)):
        assert not main([*train("tarn", tmp_path / name, recompute=recompute), "--set", "model.dropout=0.5"])
    assert_same_run(tmp_path / "recomputed", tmp_path / "plain")


@pytest.mark.parametrize("kind", ["vlm", "tarn"])  # a contrastive loss would have fewer negatives
def test_slices_of_a_batch_change_no_loss(train, alone, tmp_path, kind):
    assert not main(train(kind, tmp_path, accumulate=3))
    assert_same_run(tmp_path, alone / kind)


@pytest.mark.parametrize("kind", KINDS)
def test_recomputing_keeps_fewer_activations_and_changes_no_loss(train, alone, tmp_path, kind):
    kept = {}
    for recompute in (False, True):
        sizes = kept[recompute] = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, s=sizes: s.append(t.numel()) or t, lambda t: t
        ):
            assert not main(train(kind, tmp_path / str(recompute), recompute=recompute))
    assert sum(kept[True]) < 0.8 * sum(kept[False])
    assert_same_run(tmp_path / "True", alone / kind)
