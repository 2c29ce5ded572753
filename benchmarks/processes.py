"""Measuring a whole process, on Linux or macOS."""

import os
import subprocess
import sys
import time


def measure(arguments: list[str]) -> tuple[float, float]:
    """Seconds and peak gigabytes of one Python process."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
