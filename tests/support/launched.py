"""What each launched process runs: the commands of a JSON file, one after another.

A command may be preceded by ["kill", N], which kills the second process at its Nth step. ["probe", FOLDER]
writes what Accelerate and `DataParallel` make of some small gradients. ["accelerator"] makes one in
bfloat16, as a program that calls Taleframe might.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import GradientAccumulationPlugin

from taleframe.cli import main
from taleframe.runtime.processes import Processes
from taleframe.storytellers.prefix.contrast import gather_rows
from taleframe.training.update import DataParallel, Updater


def kill_at(fatal):
    step = Updater.step
    taken = []

    def counted(*given):
        taken.append(None)
        if len(taken) == fatal and os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*given)

    Updater.step = counted


def through(gather):
    """The gradient that a row gets from the processes' losses, each the sum of all rows."""
    row = torch.ones(1, 1, requires_grad=True)
    if (loss := gather(row).sum()).requires_grad:
        loss.backward()
    return 0 if row.grad is None else row.grad.item()


def accumulated(slices):
    """The gradient of the mean loss by `Accelerator.accumulate`, where a token's loss is weight x token."""
    plugin = GradientAccumulationPlugin(num_steps=len(slices))
    accelerator = Accelerator(cpu=True, gradient_accumulation_plugin=plugin)
    model = accelerator.prepare(layer := torch.nn.Linear(1, 1, bias=False))
    for tokens in slices:
        with accelerator.accumulate(model):
            accelerator.backward(model(torch.tensor(tokens)[:, None]).mean())
    return layer.weight.grad.item()


def probe(folder):
    processes = Processes.launched()
    used, unused = (torch.nn.Parameter(torch.tensor([1.0 + processes.rank])) for _ in range(2))
    fitted = torch.tensor([1.0 + processes.rank])
    parallel = DataParallel([used, unused, fitted], torch.device("cpu"))
    for _ in range(3 * processes.rank):  # the main process makes no pass
        parallel.accumulate(lambda: (4 * used.sum(), 1))
    parallel.synchronise()
    found = {
        "weights": [weight.item() for weight in (used, unused, fitted)],
        "gradients": [used.grad.item(), unused.grad],
        "gather_rows": through(lambda row: gather_rows(processes, row)),
        "gather": through(Accelerator(cpu=True).gather),
        "reduce": through(Accelerator(cpu=True).reduce),
        "accumulate": accumulated([[0.0, 0.0, 0.0], [4.0]]),
    }
    Path(folder, f"probe-{processes.rank}.json").write_text(json.dumps(found))


for command in json.loads(Path(sys.argv[1]).read_text()):
    if command[0] == "kill":
        kill_at(command[1])
    elif command[0] == "probe":
        probe(command[1])
    elif command[0] == "accelerator":
        Accelerator(cpu=True, mixed_precision="bf16")
    elif status := main(command):
        sys.exit(status)
