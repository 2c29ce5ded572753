"""Time what comes before a story, as whole processes. Run it on an idle Linux or macOS machine."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import measure

CHOOSE = "import sys, pathlib; from taleframe.album.gather import gather; gather([pathlib.Path(sys.argv[1])])"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        # In a process of its own: Linux counts a parent's peak memory in that of its children.
        subprocess.run(
            [sys.executable, Path(__file__).with_name("albums.py"), root, "300", "3000"], check=True
        )
        jobs = {
            "--help": ["-m", "taleframe", "--help"],
            "choose 5 of 300": ["-c", CHOOSE, f"{root}/300"],
            "choose 5 of 3,000": ["-c", CHOOSE, f"{root}/3000"],
        }
        for name, arguments in jobs.items():
            seconds, gigabytes = zip(*(measure(arguments) for _ in range(3)), strict=True)
            print(f"{name:24} {statistics.median(seconds):6.2f} s {max(gigabytes):5.2f} GB", flush=True)
