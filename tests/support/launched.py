"""What each launched process runs: the commands of a JSON file, one after another.

A command may be preceded by ["kill", N], which kills the second process at its Nth step.
"""

import json
import os
import signal
import sys
from pathlib import Path

from taleframe.cli import main
from taleframe.training.descent import Descent


def kill_at(fatal):
    step = Descent.step
    taken = []

    def counted(*given):
        taken.append(None)
        if len(taken) == fatal and os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*given)

    Descent.step = counted


for command in json.loads(Path(sys.argv[1]).read_text()):
    if command[0] == "kill":
        kill_at(command[1])
    elif status := main(command):
        sys.exit(status)
